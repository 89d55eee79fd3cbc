# shellcheck shell=bash source=tests/install/rig.sh
# Under a prefix that is on no PATH, systemd finds the unit and its program. The unit's commands mount a volume,
# and return only after the last commit. The timer's service makes snapshots, and prunes only its own.
source "$(dirname "$0")/rig.sh"

export HOME="$scratch/a 100% home" XDG_RUNTIME_DIR=$scratch/run
unset XDG_DATA_HOME XDG_CONFIG_HOME
mkdir run
cmake --install "$build" --prefix "$HOME/.local" >/dev/null
verify() {
    systemd-analyze verify --man=no "$@" 2>said || fail "$(<said)"
    expect_status 1 grep dynafs said
}
verify --user dynafs@vault.service
cp "$HOME/.local/lib/systemd/system/dynafs@.service" .
verify ./dynafs@vault.service
verify --user dynafs-snapshot@vault.timer dynafs-snapshot@vault.service
cp "$HOME/.local/lib/systemd/system/"dynafs-snapshot@.* .
verify ./dynafs-snapshot@vault.timer ./dynafs-snapshot@vault.service

verify --user dynafs-lock.service
cp "$HOME/.local/lib/systemd/system/dynafs-lock.service" .
verify ./dynafs-lock.service

# Runs the unit's commands $1, or those of the service $2.
run() {
    unit_commands "$1" "${2-dynafs}@.service" | sh
}

need_fuse
export VOLUME="$scratch/a volume" MOUNTPOINT=$scratch/mnt OPTIONS=passfile=$scratch/pass
"$build/bin/dynafs-mkfs" --passfile pass "${quick[@]}" "$VOLUME"
mkdir mnt
run ExecStart
echo kept >mnt/note
run ExecStop
flock --nonblock "$VOLUME" true
run ExecStart
[[ $(<mnt/note) == kept ]]

"$build/bin/dynafs-snapshot" create mnt mine
export KEEP
KEEP=$(sed -n 's/^Environment="KEEP=\(.*\)"$/\1/p' dynafs-snapshot@.service)
run ExecCondition dynafs-snapshot
run ExecStart dynafs-snapshot
KEEP="--keep-last 1"
run ExecStart dynafs-snapshot
names=(mnt/.dynafs/snapshots/*)
[[ ${#names[@]} == 2 && ${names[0]} == */auto-* && $(<mnt/.dynafs/snapshots/mine/note) == kept ]]

# When the daemon ends after a forced unmount, systemd runs ExecStop, which must leave the mount point locked.
"$build/bin/dynafs" --unmount --force mnt
EXIT_CODE=exited run ExecStop
expect_status 1 touch mnt/autosave
expect_status 1 run ExecCondition dynafs-snapshot
run ExecStart
run ExecStop
expect_status 1 run ExecCondition dynafs-snapshot

# systemd takes none of these characters in the path of a command.
HOME="$scratch/O'Brien's \$HOME"
cmake --install "$build" --prefix "$HOME/.local" >/dev/null
rm ./*.service ./*.timer
verify --user dynafs@vault.service dynafs-snapshot@vault.service dynafs-lock.service
cp "$HOME/.local/share/systemd/user/"* .
run ExecStart
run ExecStart dynafs-snapshot
run ExecStop
flock --nonblock "$VOLUME" true
