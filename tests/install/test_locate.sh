# shellcheck shell=bash source=tests/install/machine.sh
# However dynafs is installed, a real updatedb stays out of its mounts, and purging leaves its configuration as it was.
source "$(dirname "$0")/machine.sh"
conf=/etc/updatedb.conf
quietly cpack --config "$build/CPackConfig.cmake" -B "$scratch/cpack"
quietly dpkg --purge --force-depends dynafs plocate

# The package comes first, so its trigger has to do the work.
quietly dpkg --install cpack/dynafs_*.deb
[[ ! -e $conf ]]
install_downloaded plocate
dpkg-deb --fsys-tarfile "$build"/debs/plocate_*.deb | tar -xO ./etc/updatedb.conf >shipped

mkdir -p /run/indexed/{direct,"from fstab"}
touch /run/indexed/public-name
for name in direct fstab; do
    dynafs-mkfs "${quick[@]}" $name.volume <pass >/dev/null
done
dynafs direct.volume /run/indexed/direct <pass
printf '%s\n' "$scratch/fstab.volume /run/indexed/from\\040fstab fuse.dynafs allow_other,passfile=$scratch/pass" >fstab
mount --all --fstab fstab
touch /run/indexed/{direct,"from fstab"}/secret-name

# Asserts that the database has $1 names from inside the mounts. The tmpfs around them is no reason to stay out.
expect_names() {
    sed 's/ tmpfs / /' $conf >conf.without-tmpfs
    unshare --mount sh -c "mount --bind conf.without-tmpfs $conf && updatedb -U /run/indexed -o names.db --require-visibility no"
    [[ $(plocate -d names.db -c public-name) == 1 ]]
    [[ $(plocate -d names.db -c secret-name || true) == "$1" ]] || fail "not $1 names: $(plocate -d names.db name)"
}

read_section "Keep file names out of locate" 2
sh block1 >/dev/null
expect_names 0
quietly dpkg --install cpack/dynafs_*.deb
[[ $(grep -c dynafs $conf) == 2 ]] || fail "an upgrade added it again"
quietly dpkg --remove dynafs
expect_names 0
quietly dpkg --purge dynafs
cmp shipped $conf
expect_names 2

DESTDIR=$scratch/staged quietly cmake --install "$build" --prefix /usr/local
quietly cmake --install "$build" --prefix "$scratch/own"
grep -q "sudo \"$scratch/own/libexec/dynafs/updatedb-exclusion\" add" output
cmp shipped $conf
quietly cmake --install "$build" --prefix /usr/local
expect_names 0
hash -r
dynafs --unmount --force /run/indexed/direct
expect_names 0

# Asserts that adding to the configuration $1 keeps updatedb out, and can be undone.
check_form() {
    printf %b "$1" | tee before >$conf
    sh block2
    sh block2
    expect_names 0
    /usr/local/libexec/dynafs/updatedb-exclusion remove
    cmp before $conf
}
check_form 'PRUNEFS = "nfs proc"\nPRUNENAMES = ".git"'
check_form '# PRUNEFS="fuse.dynafs"\nPRUNEPATHS="/media"\n'
check_form 'PRUNEFS="fuse.dynafs2"\n'
check_form 'PRUNEFS=""\n'
check_form 'PRUNEFS="nfs FUSE.DYNAFS"\n'
check_form ''
dynafs --unmount "/run/indexed/from fstab"
