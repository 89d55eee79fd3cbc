# shellcheck shell=bash source=tests/install/rig.sh
# mount(8) and umount(8) work, through the helper link and through fuse3's own helper. The test has a mount
# namespace to itself, in which it replaces /sbin and /run.
if [[ ${3-} != inside ]]; then
    namespace=(unshare --mount)
    ((EUID == 0)) || namespace+=(--map-root-user)
    ! "${namespace[@]}" true || exec "${namespace[@]}" bash "$0" "$1" "$2" inside
fi
source "$(dirname "$0")/rig.sh"
[[ ${3-} == inside ]] || skip "this user cannot make a mount namespace"
need_fuse

PATH=$build/bin:$PATH
mkdir sbin mnt
cp -L /sbin/mount.fuse /sbin/mount.fuse3 sbin
ln -s "$build/bin/dynafs" sbin # mount(8) gives its helpers no PATH, so they look only in such folders.
mount --bind sbin /sbin
mount -t tmpfs tmpfs /run
dynafs-mkfs --passfile pass "${quick[@]}" "a volume"

write_fstab() {
    printf '%s %s fuse.dynafs %s 0 0\n' "$scratch/a\\040volume" "$scratch/mnt" "$1" >fstab
}

mount_from_fstab() {
    write_fstab "$1"
    mount -T fstab "$scratch/mnt"
}

has_option() {
    [[ ,$(findmnt -n -o OPTIONS -M mnt), == *,$1,* ]]
}

# The daemon holds the volume's lock until its last commit is done.
unmount_and_wait() {
    umount mnt
    flock -w 60 "a volume" true
}

check_mount_command() {
    mount_from_fstab "noauto,nofail,user,_netdev,x-systemd.automount,x-systemd.idle-timeout=1min,$key,engine=cpu"
    has_option nosuid
    has_option nodev
    has_option noexec
    [[ $(dynafs --status --json mnt) == *'"engine": "cpu"'* ]]
    echo "$1" >mnt/note
    unmount_and_wait

    mount -t fuse.dynafs -o "ro,extpass=cat $scratch/pass" "a volume" mnt
    has_option ro
    [[ $(<mnt/note) == "$1" ]]
    unmount_and_wait

    mount_from_fstab "defaults,$key,idle=1s"
    flock -w 60 "a volume" true
    expect_status 1 findmnt -M mnt

    expect_status 12 mount -t fuse.dynafs -o "extpass=echo wrong" "a volume" mnt
    expect_status 1 findmnt -M mnt
}

key=passfile=$scratch/pass
check_mount_command "through mount.fuse3"

ln -s "$build/bin/dynafs" sbin/mount.fuse.dynafs
check_mount_command "through the link"

write_fstab "defaults,$key"
mount -a -T fstab
mount -a -T fstab
has_option nosuid
has_option nodev
expect_status 1 has_option noexec
unmount_and_wait

if [[ $(</proc/self/uid_map) == *4294967295 ]]; then # Only the real root can allow these.
    mount_from_fstab "defaults,$key,allow_suid"
    expect_status 1 has_option nosuid
    has_option nodev
    unmount_and_wait
    mount_from_fstab "defaults,$key,allow_dev"
    has_option nosuid
    expect_status 1 has_option nodev
    unmount_and_wait
fi

mount --fake -T fstab "$scratch/mnt"
expect_status 1 findmnt -M mnt

mount -t fuse.dynafs -o "$key,quiet,silent,iversion,nomand,nosymfollow" "a volume" mnt
ln -s note mnt/link
expect_status 1 cat mnt/link
unmount_and_wait

expect_status 2 mount -t fuse.dynafs -o "$key,unheard-of" "a volume" mnt
mount -s -t fuse.dynafs -o "$key,unheard-of" "a volume" mnt
cat mnt/link
unmount_and_wait

# The other namespace lasts until its shell's input is closed.
coproc unshare --mount sh -c 'echo && read -r _ || true'
other=$COPROC_PID
read -r -u "${COPROC[0]}"
mount -N "$other" -t fuse.dynafs -o "$key" "$scratch/a volume" "$scratch/mnt"
expect_status 1 findmnt -M mnt
nsenter -m -t "$other" cat "$scratch/mnt/note"
nsenter -m -t "$other" dynafs --unmount "$scratch/mnt"
