# shellcheck shell=bash source=tests/install/rig.sh
# systemd accepts the unit, and its commands mount a volume and return only after the last commit.
source "$(dirname "$0")/rig.sh"

# systemd searches a fixed path for the program, so the copy names it in full.
ln -s "$build/bin/dynafs" dynafs
sed -E "s|^(Exec[A-Za-z]+=-?)dynafs|\1$scratch/dynafs|" "$checkout/packaging/dynafs@.service" >dynafs@.service
systemd-analyze verify --man=no ./dynafs@vault.service 2>said || fail "$(<said)"
expect_status 1 grep dynafs said

# Runs the unit's command $1. As in systemd, ${NAME} is one word whatever it holds.
run() {
    eval "$(sed -En "s/^$1=-?//p" dynafs@.service | sed -E 's/[$][{][A-Z]+[}]/"&"/g')"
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
