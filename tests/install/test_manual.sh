# shellcheck shell=bash source=tests/install/rig.sh
# Each command's man page and completions have the options of its --help, no more and no fewer.
source "$(dirname "$0")/rig.sh"
PATH=$build/bin:$PATH

long_options() {
    { grep -oE -- '(^|[^a-z-])--[a-z][a-z-]*' || true; } | sed 's/^[^-]//' | sort -u
}

# Those that head an entry, since the text may also mention another command's.
from_man() {
    grep '^\.It ' "$checkout/man/$1".[18] | sed 's/Fl /-/g' | long_options
}

# What follows a command's name on its usage lines, when that is a word: "list", "speed".
subcommands() {
    "$1" --help | sed -En "s/^(Usage:)? +$1 ([a-z|]+)( .*)?$/\2/p" | tr '|' '\n' | sort -u
}

# Prints what bash offers for the last of these words.
from_bash() (
    set +eu
    trap - ERR
    # shellcheck source=/dev/null
    source /usr/share/bash-completion/bash_completion
    # shellcheck source=packaging/completions/dynafs.bash
    source "$checkout/packaging/completions/dynafs.bash"
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE=$* COMP_POINT=${#COMP_LINE}
    _dynafs "$1" 2>/dev/null
    printf '%s\n' "${COMPREPLY[@]}"
)

from_zsh() {
    timeout 120 zsh -f "$checkout/tests/install/offers.zsh" "$checkout/packaging/completions" "$*"
}

# Prints what shell $1 offers as options of program $2, under any of its subcommands.
offered_options() {
    local subcommand
    "from_$1" "$2" --
    for subcommand in $(subcommands "$2"); do
        "from_$1" "$2" "$subcommand" --
    done
}

agree() {
    diff --label "$1" --label "$2" -u expected - || fail "$2 disagrees with $1"
}

for program in $programs; do
    "$program" --help | long_options >expected
    grep -qx -- --version expected
    from_man "$program" | agree "$program --help" "its man page"
    for shell in bash zsh; do
        offered_options $shell "$program" | long_options | agree "$program --help" $shell
    done
done

for shell in bash zsh; do
    for program in dynafs-key dynafs-snapshot dynafs-bench; do
        subcommands $program >expected
        [[ -s expected ]]
        from_$shell $program "" | sort -u | agree "$program --help" $shell
    done
    dynafs-mkfs --cipher help | awk 'NR > 1 && !NF { exit } NR > 1 { print $1 }' | sort >expected
    from_$shell dynafs-mkfs --cipher "" | sort -u | agree "dynafs-mkfs --cipher help" $shell
done

grep -ho '^\.Xr dynafs[a-z-]* [0-9]' "$checkout"/man/* | while read -r _ name section; do
    [[ -e $checkout/man/$name.$section ]] || fail "a man page refers to $name($section), which does not exist"
done

dynafs-mkfs --passfile pass "${quick[@]}" volume
chunk_size=$(dynafs-key list --json volume | sed -En 's/.*"chunk_size": ([0-9]+).*/\1/p' | numfmt --to=iec --format %.0f)
dynafs-mkfs --help >help
grep -q -- "--chunk-size .*(default $chunk_size)" help
grep -q "^The default is ${chunk_size}[.,]" "$checkout/man/dynafs-mkfs.1"

need_fuse
mkdir mnt
dynafs --passfile pass volume mnt
dynafs --status --json mnt | sed -En 's/^ *"([a-z_]+)":.*/\1/p' | sort >expected
sed -n '/^\.Sh STATUS/,/^Only a volume in a bucket/s/^\.It Li //p' "$checkout/man/dynafs.1" | grep -oE '[a-z_]+' | sort |
    agree "dynafs --status --json" "its man page"
