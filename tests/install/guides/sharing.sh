# shellcheck shell=bash disable=SC2154 # test_guides.sh sources this, and sets the variables.
mount_vault
cheap_hashes
mkdir shared
team=$(id -g)
export team
run publish-a-copy-and-follow-it "$password" theirs
run publish-a-copy-and-follow-it.2 theirs
holds dataset/letter.txt first
expect_status 1 touch dataset/new

echo second >vault/letter.txt
dynafs-copy vault shared/dataset
[[ -z $(find shared/dataset ! -perm -g+r) ]] || fail "the group cannot read an update"
until [[ $(<dataset/letter.txt) == second ]]; do sleep 0.1; done

unlocked dynafs-mkfs "${quick[@]}" shared/project >/dev/null
run take-turns-to-write
mkdir project
(umask 077 && unlocked dynafs shared/project project)
echo shared >project/letter.txt
dynafs --unmount project
[[ -z $(find shared/project ! -perm -g+rw) ]] || fail "a stored file is closed to the group"
