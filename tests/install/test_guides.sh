# shellcheck shell=bash source=tests/install/rig.sh
# Runs the commands of the README and the guides as they are printed, at a terminal, and checks what they do.
#
# guides/PAGE.sh is the scenario for PAGE.md. It prepares a home folder, calls `run` for each ```sh block, and
# checks the results. A block that no scenario runs fails the test, unless its first line gives a reason:
#
#     ```sh not-run: it needs a running systemd
#
# To run only some pages, name them after the two usual arguments.
source "$(dirname "$0")/rig.sh"
need_fuse
for tool in rsync jq; do
    command -v $tool >/dev/null || skip "$tool is not installed"
done

guides=$checkout/tests/install/guides
password=$(<pass)
export PATH=$build/bin:$PATH
unset XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME

# A password hash takes a second by default, so the keys that the blocks make get the cheapest one instead.
cheap_hashes() {
    mkdir "$HOME/bin"
    ln -s "$guides/cheap-hash.sh" "$HOME/bin/dynafs-mkfs"
    ln -s "$guides/cheap-hash.sh" "$HOME/bin/dynafs-key"
    PATH=$HOME/bin:$PATH
}

# run SECTION [ANSWER]...
# Runs the block under that heading, named as in a link, with ".2" added for the section's second block. The
# answers are typed at the password prompts, and the last is repeated. What it printed is left in $said.
run() {
    local status=0
    [[ -e $blocks/$1 ]] || fail "$page has no block $1"
    touch "$blocks/$1.ran"
    (($# > 1)) || set -- "$1" "$password"
    said=$(python3 "$guides/terminal.py" "$blocks/$1" "${@:2}") || status=$?
    echo "---- $page#$1: exit status $status" && echo "$said"
    return $status
}

# Runs the command $1 with the password, and the other arguments.
unlocked() {
    "$1" --passfile "$scratch/pass" "${@:2}"
}

# Makes the volume ~/.vault with one file, and mounts it on ~/vault, as the guides assume.
mount_vault() {
    mkdir vault
    unlocked dynafs-mkfs "${quick[@]}" .vault >/dev/null
    unlocked dynafs .vault vault
    echo first >vault/letter.txt
}

# Overwrites the start of the oldest data segment of the volume $1.
damage_data() {
    local segments=("$1"/data/*/*)
    printf rotten | dd of="${segments[0]}" conv=notrunc status=none
}

# Asserts that the file $1 holds the line $2.
holds() {
    [[ $(<"$1") == "$2" ]] || fail "$1 does not hold '$2'"
}

# Asserts that the mount $2 has each metric that the section $1 of monitoring.md names.
expect_metrics() {
    local metrics metric
    metrics=$(sed -n "/^## $1/,/^## /p" "$checkout/docs/monitoring.md" | grep -oE 'dynafs_[a-z_]+')
    dynafs --status --prometheus "$2" >metrics.txt
    for metric in $metrics; do
        grep -q "^$metric{" metrics.txt || fail "an alert uses $metric, which does not exist"
    done
}

follow_page() (
    page=$1 blocks=$scratch/$1.blocks
    export HOME=$scratch/$page
    mkdir "$HOME" "$blocks" && cd "$HOME"
    python3 "$guides/markdown.py" blocks "$2" "$blocks"
    # shellcheck source=/dev/null
    [[ ! -e $guides/$page.sh ]] || source "$guides/$page.sh"
    shopt -s nullglob
    for block in "$blocks"/*; do
        [[ $block == *.ran || -e $block.ran ]] || fail "guides/$page.sh does not run the block ${block##*/}"
    done
)

# Each page has a home folder of its own, so they all run at once.
declare -A jobs=()
for file in "$checkout"/README.md "$checkout"/docs/*.md; do
    name=$(basename "$file" .md)
    case $name in
    performance | papers) continue ;; # Their commands are benchmarks, which take minutes.
    code | design | format*) continue ;; # These are for contributors, and are no guides.
    unlocking) continue ;; # Its commands change the system. The tests that use machine.sh run them.
    esac
    if (($# == 2)) || [[ " ${*:3} " == *" $name "* ]]; then
        follow_page "$name" "$file" >"$name.log" 2>&1 &
        jobs[$name]=$!
    fi
done

failed=()
for name in "${!jobs[@]}"; do
    wait "${jobs[$name]}" || failed+=("$name")
    cat "$name.log"
done
((${#jobs[@]} > 0)) || fail "there is no such page"
((${#failed[@]} == 0)) || fail "these pages failed: ${failed[*]}"
