# shellcheck shell=bash disable=SC2154 # test_guides.sh sources this, and sets the variables.
mount_vault
dynafs --unmount vault
run mount-a-volume
[[ ! -e vault/letter.txt ]]
expect_status 12 run mount-a-volume wrong

run unmount-when-idle
holds vault/letter.txt first
