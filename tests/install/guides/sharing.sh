# shellcheck shell=bash disable=SC2154 # test_guides.sh sources this, and sets the variables.
mount_vault
mkdir shared
run publish-a-copy-and-follow-it
run publish-a-copy-and-follow-it.2
holds dataset/letter.txt first
expect_status 1 touch dataset/new

echo second >vault/letter.txt
run publish-a-copy-and-follow-it
until [[ $(<dataset/letter.txt) == second ]]; do sleep 0.1; done

unlocked dynafs-mkfs "${quick[@]}" shared/project >/dev/null
team=$(id -g) run take-turns-to-write
mkdir project
(umask 077 && unlocked dynafs shared/project project)
echo shared >project/letter.txt
dynafs --unmount project
[[ -z $(find shared/project ! -perm -g+rw) ]] || fail "a stored file is closed to the group"
