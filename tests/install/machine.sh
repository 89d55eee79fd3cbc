# shellcheck shell=bash source=tests/install/rig.sh
# Sourced in place of rig.sh by the tests that install packages, add users or lock every mount. Such a test has its own
# mounts, processes and network, and its changes to the system's folders go to overlays that vanish with it.
namespaces=(unshare --mount --net --pid --fork --kill-child --mount-proc)
if [[ ${3-} != inside ]] && ((EUID == 0)) && "${namespaces[@]}" true; then
    exec "${namespaces[@]}" bash "$0" "$1" "$2" inside
fi
source "$(dirname "$0")/rig.sh"
[[ ${3-} == inside && $$ == 1 ]] || skip "this needs root, and namespaces"
need_fuse

# These copies of other programs' mounts would keep their daemons from finishing.
umount --all --lazy --types fuse.dynafs --no-canonicalize --internal-only || true
mount -t tmpfs -o mode=755 tmpfs /run
for folder in etc usr var; do
    mkdir -p /run/overlays/$folder/{upper,work}
    mount -t overlay overlay /$folder \
        -o lowerdir=/$folder,upperdir=/run/overlays/$folder/upper,workdir=/run/overlays/$folder/work ||
        skip "overlayfs cannot cover /$folder"
done
[[ -L /sbin && -L /lib ]] || skip "/sbin and /lib lie outside /usr"
cd "$scratch"
chmod 755 .
cp "$checkout/docs/unlocking.md" "$checkout/tests/install/guides/terminal.py" .
# The fuse3 package gives the device this mode.
cp -a /dev/fuse /run/fuse
chmod 666 /run/fuse
mount --bind /run/fuse /dev/fuse

unset "${!XDG_@}" "${!DBUS_@}" DISPLAY WAYLAND_DISPLAY
# No systemd runs here, so systemctl only makes its links, and the tests run the commands of the units themselves.
export PATH=/usr/local/bin:/usr/sbin:/usr/bin SYSTEMD_OFFLINE=1

need_programs() {
    local program
    for program; do
        command -v "$program" >/dev/null || skip "$program is not installed"
    done
}

# Installs these of the packages that scripts/test has downloaded.
install_downloaded() {
    local package files=()
    for package; do
        files+=("$build/debs/${package}"_*.deb)
        [[ -e ${files[-1]} ]] || skip "$package has not been downloaded; 'scripts/test install' does that"
    done
    quietly dpkg --install "${files[@]}"
}

quietly() {
    DEBIAN_FRONTEND=noninteractive "$@" >output 2>&1 || fail "$*: $(<output)"
}

# It spares each installation the indexing of man pages.
rm -f /var/lib/man-db/auto-update

# Adds the guide's user, with a volume. It hides /home, where the checkout may be, so install first.
add_ada() {
    mount -t tmpfs -o mode=755 tmpfs /home
    sed -i '/^ada:/d' /etc/{passwd,shadow,group,gshadow}
    useradd --create-home --no-log-init --shell /bin/bash ada
    install -d -o ada -g ada -m 700 /run/user/ada /home/ada/vault
    as_ada dynafs-mkfs "${quick[@]}" /home/ada/.vault <pass >/dev/null
}

as_ada() {
    setpriv --reuid ada --regid ada --clear-groups env HOME=/home/ada USER=ada XDG_RUNTIME_DIR=/run/user/ada "$@"
}

# Takes the guide's section $1, which must have $2 blocks of code. They become the files block1, block2 and so on.
read_section() {
    rm -f block*
    awk -v heading="## $1" '/^## / { inside = $0 == heading } /^```$/ { file = "" } file { print >file }
                            inside && /^```[a-z]/ { file = "block" ++count }' unlocking.md
    [[ -e block$2 && ! -e block$(($2 + 1)) ]] || fail "'$1' has other commands than this test knows"
    sed -Ei "s/^sudo //; s/^(systemctl .*)--now /\1/; s/^dynafs-key add /&${quick[*]} /" block*
}

eventually() {
    for _ in {1..1200}; do
        ! "$@" &>/dev/null || return 0
        sleep 0.05
    done
    "$@"
}

expect_locked() {
    [[ $(dynafs --status "$1" 2>&1) == *"locked by --unmount --force"* ]] || fail "$1 is not locked"
}
