# shellcheck shell=bash disable=SC2154 # test_guides.sh sources this, and sets the variables.
mount_vault
dynafs --unmount vault

# The first mount's data segment, which is about to be damaged, has only letter.txt. The snapshot shares it.
unlocked dynafs .vault vault
mkdir vault/docs
head -c 1M /dev/urandom | tee large >vault/docs/letter.txt
dynafs-snapshot create vault monday
dynafs --unmount vault
run recover-a-damaged-volume

damage_data .vault
expect_status 4 run recover-a-damaged-volume
[[ $said == *lost-bytes*/letter.txt* && $said == *damaged-snapshot* ]]
expect_status 4 run before-you-repair
cmp large rescued/docs/letter.txt
run repair
grep 'lost-bytes.*/letter.txt' lost.txt

run a-snapshot-is-damaged
cmp large old/docs/letter.txt
run a-snapshot-is-damaged.2
run recover-a-damaged-volume

# Two copies are changed, and then mixed as a sync service would.
cp -a .vault laptop
for copy in .vault laptop; do
    unlocked dynafs $copy vault
    echo $copy >vault/where
    dynafs --unmount vault
done
keep=$(unlocked dynafs-fsck --json .vault | jq -r .line)
other=$(unlocked dynafs-fsck --json laptop | jq -r .line)
export keep other
cp -a laptop/. .vault
expect_status 4 run recover-a-damaged-volume
[[ $said == *$keep* && $said == *$other* ]]

run two-copies-were-both-changed
[[ $said == *where* ]]
expect_status 4 run two-copies-were-both-changed.2
[[ $said == *"every file of this branch was copied"* ]]
holds other/where laptop
expect_status 1 run two-copies-were-both-changed.3

ls .vault/*/*.aside-*
run repair.2
[[ -z $(find .vault -name '*aside*') ]]
run recover-a-damaged-volume
unlocked dynafs .vault vault
holds vault/where .vault
