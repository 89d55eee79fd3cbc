# shellcheck shell=bash disable=SC2154 # test_guides.sh sources this, and sets the variables.
mount_vault
run make-a-snapshot
echo second >vault/letter.txt
touch vault/added
run see-what-has-changed
[[ $said == *"+ added"* && $said == *"M letter.txt"* ]]

run get-a-file-back
[[ $said == *before-edit* ]]
holds vault/letter.txt first

run roll-the-whole-volume-back
[[ ! -e vault/added ]]
ls vault/.dynafs/snapshots/before-rollback-*/added

run free-space
[[ $(ls vault/.dynafs/snapshots) == before-rollback-* ]]
