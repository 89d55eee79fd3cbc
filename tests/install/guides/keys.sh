# shellcheck shell=bash disable=SC2154 # test_guides.sh sources this, and sets the variables.
mount_vault
cheap_hashes
dynafs --unmount vault

opens() {
    dynafs-snapshot list .vault <<<"$1"
}

run change-the-password "$password" second
expect_status 12 opens "$password"
run if-you-forget-the-password second
recovery_key=$(grep -oE '[0-9A-Z]{5}(-[0-9A-Z]{5}){7}' <<<"$said")
run change-the-password "$recovery_key" "$password"
expect_status 12 opens second

run add-a-key-file-or-another-password
dynafs-snapshot list --keyfile vault.key .vault
run add-a-key-file-or-another-password.2
expect_status 12 dynafs-snapshot list --keyfile vault.key .vault
