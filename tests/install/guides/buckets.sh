# shellcheck shell=bash disable=SC2154 # test_guides.sh sources this, and sets the variables.
# shellcheck source=tests/s3/rig.sh
source "$checkout/tests/s3/rig.sh"
home=$HOME status=0
s3_start "$scratch/server" || status=$?
if ((status == 77)); then
    echo "[  SKIPPED ] buckets"
    exit 0
fi
((status == 0)) || fail "the S3 server did not start"
trap s3_kill EXIT
export HOME=$home
unset XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME
cheap_hashes

mount_vault
run back-up-to-a-bucket
echo second >vault/letter.txt
run back-up-to-a-bucket
run back-up-to-a-bucket.2
unlocked dynafs-fsck --extract restored .vault-restored
holds restored/letter.txt second

run work-in-a-bucket
echo first >dataset/letter.txt
sync dataset/letter.txt
(s3_use_read_only && run read-it-on-other-machines)
holds follower/letter.txt first
echo second >dataset/letter.txt
until [[ $(<follower/letter.txt) == second ]]; do sleep 0.1; done
[[ -d .local/state/dynafs && -d .cache/dynafs ]] || fail "the caches are not where the guide says"

# monitoring.md and the man page describe exactly the keys that the status has.
expect_metrics "Watch a volume in a bucket" dataset
dynafs --status --json dataset | jq -r '.bucket | keys[]' | sort >keys
sed -n '/^| Keys in .bucket/,/^$/p' "$checkout/docs/monitoring.md" | tail -n +3 | cut -d '|' -f 2 |
    grep -oE '[a-z_]+' | sort | diff keys -
sed -n '/^Only a volume in a bucket/,/^\.El/s/^\.It Li //p' "$checkout/man/dynafs.1" | grep -oE '[a-z_]+' | sort |
    diff keys -

# The writer dies, and its cache is lost with it.
sync dataset/letter.txt
kill -KILL "$(dynafs --status --json dataset | jq .pid)"
while ls dataset >/dev/null 2>&1; do sleep 0.1; done
expect_status 1 dynafs --unmount dataset
mv .local/state/dynafs lost
expect_status 1 unlocked dynafs s3://bucket/dataset dataset
run replace-a-dead-writer
holds dataset/letter.txt second
echo third >dataset/letter.txt
until [[ $(<follower/letter.txt) == third ]]; do sleep 0.1; done

dynafs --unmount follower
dynafs --unmount dataset
unlocked dynafs-fsck s3://bucket/dataset
