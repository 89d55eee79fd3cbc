# shellcheck shell=bash disable=SC2154 # test_guides.sh sources this, and sets the variables.
mount_vault
run watch-a-mounts-health
run check-for-bit-rot

mkdir metrics
export textfiles=$HOME/metrics
run get-alerts-from-prometheus
grep '^dynafs_health{.*health="ok"} 1$' metrics/vault.prom
expect_metrics "Get alerts from Prometheus" vault

head -c 1M /dev/urandom >vault/secret
dynafs-snapshot create vault keeper
rm vault/secret
run free-space-and-erase-what-was-deleted
expect_status 1 run free-space-and-erase-what-was-deleted.2
dynafs-snapshot delete vault keeper
run free-space-and-erase-what-was-deleted.2
(($(cat .vault/data/*/* | wc -c) < 100000))

damage_data .vault
expect_status 4 run check-for-bit-rot
expect_status 1 run watch-a-mounts-health

# Without a mount the metrics go, so that the first alert fires.
dynafs --unmount vault
run get-alerts-from-prometheus
[[ ! -e metrics/vault.prom ]]
