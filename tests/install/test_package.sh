# shellcheck shell=bash source=tests/install/rig.sh
# The Debian package holds everything, names what it needs, and works where it is unpacked.
source "$(dirname "$0")/rig.sh"

cpack --config "$build/CPackConfig.cmake" -B "$scratch/cpack"
depends=$(dpkg-deb --field cpack/dynafs_*.deb Depends)
for needed in ca-certificates dbus-bin fuse3; do
    [[ ", $depends" == *", $needed"* ]] || fail "$needed is not among: $depends"
done
[[ ! $depends =~ cuda|nvidia ]] || fail "the package must install without a GPU driver: $depends"

dpkg-deb --extract cpack/dynafs_*.deb root
expect_installed root/usr root/usr/sbin vendor-completions lib
grep -q '^ExecStart="/usr/bin/dynafs"' root/usr/lib/systemd/system/dynafs@.service
mapfile -t libraries < <(objdump -p root/usr/bin/* | awk '$1 == "NEEDED" { print "*/" $2 }' | sort -u)
[[ ${libraries[*]} == *libfuse3* ]]
dpkg-query --search "${libraries[@]}" | sed -n "s/:$(dpkg --print-architecture): .*//p" | while read -r owner; do
    [[ ", $depends," == *", $owner"[\ ,]* ]] || fail "$owner is linked, but is not among: $depends"
done
need_fuse
expect_main_job root/usr/bin
