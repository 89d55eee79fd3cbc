# shellcheck shell=bash source=tests/install/rig.sh
# The commands in docs/backup.md make sound copies, and rsync copies nothing while the volume may change.
source "$(dirname "$0")/rig.sh"
need_fuse
command -v rsync >/dev/null || skip "rsync is not installed"

export HOME=$scratch PATH=$build/bin:$PATH
awk '/^## Checking/ { exit } /^```$/ { file = "" } file { print >file } /^```sh$/ { file = "recipe" ++count }' \
    "$checkout/docs/backup.md"
[[ -e recipe5 && ! -e recipe6 ]] || fail "the page has other commands than this test knows"

# This stands in for ssh: the other machine is the folder "remote".
mkdir remote vault backup shown mirror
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

sh recipe1
dynafs --passfile pass backup/vault shown -o ro
echo later >vault/second
sh recipe1
[[ $(<shown/note) == kept ]]
dynafs --unmount shown
sh recipe3 <pass
[[ $(<mirror/second) == later ]]
dynafs --unmount mirror

segment=$(find backup/vault/data -type f | sort | head -n 1)
printf rotten | dd of="$segment" conv=notrunc status=none
expect_status 4 dynafs-fsck --no-key backup/vault
sh recipe4
sh recipe2
dynafs-fsck --passfile pass .vault-restored
dynafs --passfile pass .vault-restored shown
diff -r vault shown

expect_status 1 sh recipe5 9<vault/note
[[ ! -e remote/.vault ]] || fail "a mounted volume was copied"

sh recipe5
[[ ! -e unguarded ]] || fail "the volume could be mounted for writing while it was copied"
dynafs-fsck --passfile pass remote/.vault
dynafs --passfile pass remote/.vault vault -o ro
[[ $(<vault/note) == kept ]]

# dynafs-copy can take over from rsync.
dynafs-copy --json .vault remote/.vault | grep '"sent_files": 0,'
