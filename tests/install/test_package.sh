# shellcheck shell=bash source=tests/install/rig.sh
# The Debian package holds everything, names what it needs, and works where it is unpacked.
source "$(dirname "$0")/rig.sh"

cpack --config "$build/CPackConfig.cmake" -B "$scratch/cpack"
depends=$(dpkg-deb --field cpack/dynafs_*.deb Depends)
for needed in fuse3 libfuse3 libssl3 libsqlite3 libargon2 libutf8proc libjansson libc6; do
    [[ ", $depends" == *", $needed"* ]] || fail "$needed is not among: $depends"
done
[[ ! $depends =~ cuda|nvidia ]] || fail "the package must install without a GPU driver: $depends"

dpkg-deb --extract cpack/dynafs_*.deb root
expect_installed root/usr root/usr/sbin vendor-completions lib
grep -q '^ExecStart="/usr/bin/dynafs"' root/usr/lib/systemd/system/dynafs@.service
if [[ $(ldd root/usr/bin/dynafs) == *libIPSec_MB* ]]; then
    [[ $depends == *libipsec-mb* ]] || fail "libipsec-mb is linked, but is not among: $depends"
fi
need_fuse
expect_round_trip root/usr/bin
