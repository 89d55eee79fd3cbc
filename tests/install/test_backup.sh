# shellcheck shell=bash source=tests/install/rig.sh
# The commands in docs/backup.md make a sound copy, and copy nothing while the volume may change.
source "$(dirname "$0")/rig.sh"
need_fuse
command -v rsync >/dev/null || skip "rsync is not installed"

export HOME=$scratch PATH=$build/bin:$PATH
awk '/^```$/ { exit } found; /^```sh$/ { found = 1 }' "$checkout/docs/backup.md" >recipe

# This stands in for ssh: the other machine is the folder "remote".
mkdir remote vault
cat >remote-shell <<'END'
#!/bin/sh
flock --nonblock "$HOME/.vault" touch "$HOME/unguarded"
shift && cd "$HOME/remote" && exec "$@"
END
chmod +x remote-shell
export RSYNC_RSH=$scratch/remote-shell

dynafs-mkfs --passfile pass "${quick[@]}" .vault >/dev/null
dynafs --passfile pass .vault vault
echo kept >vault/note

expect_status 1 sh recipe 9<vault/note
[[ ! -e remote/.vault ]] || fail "a mounted volume was copied"

sh recipe
[[ ! -e unguarded ]] || fail "the volume could be mounted for writing while it was copied"
dynafs-fsck --passfile pass remote/.vault
dynafs --passfile pass remote/.vault vault -o ro
[[ $(<vault/note) == kept ]]
