# shellcheck shell=bash disable=SC2154 # test_guides.sh sources this, and sets the variables.
run use-it
[[ ! -e work/letter.txt ]]

# The recovery key that the terminal showed opens the backup, which has the snapshot.
grep -oE '[0-9A-Z]{5}(-[0-9A-Z]{5}){7}' <<<"$said" | dynafs -o ro work-backup work
holds work/.dynafs/snapshots/first/letter.txt hello
