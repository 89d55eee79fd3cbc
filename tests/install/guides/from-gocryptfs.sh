# shellcheck shell=bash disable=SC2154 # test_guides.sh sources this, and sets the variables.
# A plain folder stands in for the mount of gocryptfs.
mkdir -p old/folder
echo first >old/folder/letter.txt
ln old/folder/letter.txt old/link
ln -s folder old/symlink
truncate -s 1M old/sparse
cheap_hashes
run move-from-gocryptfs
mountpoint vault
[[ vault/link -ef vault/folder/letter.txt ]]
run move-from-gocryptfs.2
[[ -z $said ]]

# The comparison notices a change that keeps the size and the time.
echo other >vault/link
touch -r old/link vault/link
run move-from-gocryptfs.2
[[ $said == *letter.txt* || $said == *link* ]]
