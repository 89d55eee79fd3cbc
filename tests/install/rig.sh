# shellcheck shell=bash
# Sourced by each test: enters a scratch folder outside the checkout, with a password in the file "pass".
set -euo pipefail

export checkout=$1 build=$2
export programs="dynafs dynafs-mkfs dynafs-fsck dynafs-copy dynafs-key dynafs-snapshot dynafs-bench"
# shellcheck disable=SC2034 # The tests use it.
quick=(--kdf-memory 1 --kdf-time 1)

scratch=$(realpath "$(mktemp -d)")
cd "$scratch"
echo "correct horse" >pass

clean_up() {
    local target
    cd /
    findmnt -ln -t fuse.dynafs -o TARGET | while read -r target; do
        [[ $target != "$scratch"/* ]] || "$build/bin/dynafs" --unmount "$target"
    done || true
    rm -rf --one-file-system "$scratch"
}
trap clean_up EXIT
set -E
trap 'echo "${BASH_SOURCE[0]}:$LINENO: failed: $BASH_COMMAND" >&2' ERR

fail() {
    echo "$*" >&2
    exit 1
}

skip() {
    echo "Skipped: $*"
    exit 77
}

need_fuse() {
    [[ -r /dev/fuse && -w /dev/fuse ]] || skip "/dev/fuse cannot be opened"
}

# expect_status N COMMAND...
expect_status() {
    local status=0
    "${@:2}" || status=$?
    ((status == $1)) || fail "exit status $status, not $1: ${*:2}"
}

# Asserts that the prefix $1 holds everything; $2 is the folder of the mount helper, $3 that of zsh's, and
# $4 is lib or share, whichever has the users' unit.
expect_installed() {
    local program page file
    for program in $programs; do
        [[ $("$1/bin/$program" --version) == "$program "* ]] || fail "$program does not run"
        cmp "$checkout/packaging/completions/dynafs.bash" "$1/share/bash-completion/completions/$program"
    done
    for page in "$checkout"/man/*; do
        cmp "$page" "$1/share/man/man${page##*.}/${page##*/}"
    done
    for file in share/doc/dynafs/{README.md,copyright,docs/mounting.md} "share/zsh/$3/_dynafs" \
        {lib/systemd/system,"$4/systemd/user"}/{dynafs@,dynafs-lock}.service libexec/dynafs/{before-sleep,updatedb-exclusion}; do
        [[ -s $1/$file ]] || fail "$file is not installed"
    done
    [[ -L $2/mount.fuse.dynafs && $2/mount.fuse.dynafs -ef $1/bin/dynafs ]] || fail "no helper link in $2"
}

# Asserts that the programs in folder $1 do the main job, on little data.
expect_main_job() {
    "$checkout/scripts/main-job" --programs "$1" --files 100 --large 8M --engine cpu "$scratch"
}

# Prints the commands $1, such as ExecStart, of the unit file $2 as a shell script. As in systemd, ${NAME} is one word
# whatever it holds, and $$ and %% stand for one such character.
unit_commands() {
    echo "set -e"
    sed -En "s/^$1=-?//p" "$2" | sed -E -e 's/[$][{][A-Z]+[}]/"&"/g; s/%%/%/g' \
        -e ":script" -e "s/^(sh -c '[^']*)[$][$]/\1\x01/; t script" -e 's/[$][$]/\\$/g; s/\x01/$/g'
}
