# shellcheck shell=bash disable=SC2154 # test_guides.sh sources this, and sets the variables.
mount_vault
mkdir disk
run move-a-volume-to-another-disk-or-machine
rm -r .vault
holds vault/letter.txt first

# Only root can make a file that belongs to someone else.
((EUID != 0)) || chown -R 4321:4321 vault
dynafs --unmount vault
run if-your-user-id-differs-there
[[ -O vault/letter.txt && -G vault/letter.txt ]]
