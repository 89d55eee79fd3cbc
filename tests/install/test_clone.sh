# shellcheck shell=bash source=tests/install/rig.sh
# A clone of what is committed builds without nvcc, mounts with quickstart, and installs programs that
# outlive it.
source "$(dirname "$0")/rig.sh"
[[ -e $checkout/.git ]] || skip "this is not a git checkout"
need_fuse

git clone -q "file://$checkout" "a clone"
# Without optimization the build takes a fraction of the time. The other tests have the optimized programs.
quickstart() {
    HOME=$scratch CMAKE_BUILD_TYPE=Debug CUDACXX=false "a clone/scripts/quickstart" "$@"
}

quickstart "${quick[@]}" --cipher aes-256-gcm --engine cpu <pass | tee said
grep -q "building for the CPU only" said
"a clone/build/bin/dynafs" --status --json vault >status
grep -q '"cipher": "aes-256-gcm"' status
grep -q '"engine": "cpu"' status
echo kept >vault/note

quickstart >said
grep -q "already mounted" said
"a clone/build/bin/dynafs" --unmount vault
expect_status 12 quickstart <<<wrong
quickstart --passfile pass .vault elsewhere -o ro
[[ $(<elsewhere/note) == kept ]]
expect_status 1 touch elsewhere/new
"a clone/build/bin/dynafs" --unmount elsewhere

DESTDIR=$scratch/root cmake --install "a clone/build" >/dev/null
cmake --install "a clone/build" --prefix "$scratch/own" >/dev/null
mv "a clone" moved
checkout=$scratch/moved
rm -r moved/build
expect_installed root/usr/local root/usr/sbin site-functions lib
expect_installed own own/sbin site-functions share
expect_main_job root/usr/local/bin
