# shellcheck shell=bash disable=SC2154 # test_guides.sh sources this, and sets the variables.
mount_vault
mkdir backup
run back-up-a-volume
echo second >vault/letter.txt
run back-up-a-volume

rm vault/letter.txt
run restore
holds vault/letter.txt second

damage_data backup/vault
expect_status 4 run check-a-backup.2
echo third >vault/other.txt
run check-a-backup
run check-a-backup.2

run restore.2
unlocked dynafs .vault-restored old
diff -r vault old

# This stands in for ssh: the other machine is the folder "remote".
mkdir remote
cat >remote-shell <<'END'
#!/bin/sh
flock --nonblock "$HOME/.vault" touch "$HOME/unguarded"
shift && cd "$HOME/remote" && exec "$@"
END
chmod +x remote-shell
export RSYNC_RSH=$HOME/remote-shell

expect_status 1 run back-up-over-ssh-or-with-another-tool 9<vault/letter.txt
[[ ! -e remote/.vault ]] || fail "a mounted volume was copied"
run back-up-over-ssh-or-with-another-tool
[[ ! -e unguarded ]] || fail "the volume could be mounted for writing while it was copied"
unlocked dynafs-fsck remote/.vault
unlocked dynafs -o ro remote/.vault vault
diff -r vault old

# dynafs-copy can take over from rsync.
dynafs-copy --json .vault remote/.vault | jq -e '.sent_files == 0'
