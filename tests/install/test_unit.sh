# shellcheck shell=bash source=tests/install/rig.sh
# Under a prefix that is on no PATH, systemd finds the unit and its program. The unit's commands mount a volume,
# and return only after the last commit.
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

# Runs the unit's command $1. As in systemd, ${NAME} is one word whatever it holds.
run() {
    eval "$(sed -En "s/^$1=\"-?/\"/p" dynafs@.service | sed -E 's/[$][{][A-Z]+[}]/"&"/g; s/%%/%/g')"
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
run ExecStop
