# shellcheck shell=bash disable=SC2154 # test_guides.sh sources this, and sets the variables.
mount_vault
cheap_hashes
mkdir backup look
dynafs-snapshot create vault monday
recovery_key='[0-9A-Z]{5}(-[0-9A-Z]{5}){7}'

# Succeeds if the key that these options or standard input give opens the volume, and gives 12 if it is wrong.
# The volume stays mounted, so this goes by a fresh copy.
opens() {
    rm -rf probe && dynafs-copy .vault probe >/dev/null && dynafs-snapshot list "$@" probe
}

run change-the-password "$password" second
expect_status 12 opens <<<"$password"
run if-you-forget-the-password second
old_recovery_key=$(grep -oE "$recovery_key" <<<"$said")
run change-the-password "$old_recovery_key" "$password"
expect_status 12 opens <<<second

run add-a-key-file-or-another-password
opens --keyfile vault.key
run add-a-key-file-or-another-password.2
expect_status 12 opens --keyfile vault.key

run answer-a-leak "$password" third
new_recovery_key=$(grep -oE "$recovery_key" <<<"$said")
run answer-a-leak.2 third
holds vault/letter.txt first
holds vault/.dynafs/snapshots/monday/letter.txt first
dynafs-fsck backup/vault-new <<<"$new_recovery_key"
expect_status 12 opens <<<"$password"
expect_status 12 opens <<<"$old_recovery_key"

# The leaked header is of no use with the new volume's files.
cp .vault-leaked/header* probe
expect_status 1 unlocked dynafs -o ro probe look
