# shellcheck shell=bash
# Bash completion for the dynafs commands. The functions share the variables of _dynafs.

_dynafs_offer() {
    mapfile -t COMPREPLY < <(compgen -P "${2-}" -W "$1" -- "$cur")
}

_dynafs_offer_mounts() {
    local target
    compopt -o filenames
    while IFS= read -r target; do
        printf -v target %b "$target"
        [[ $target == "${cur//\\/}"* ]] && COMPREPLY+=("$target")
    done < <(findmnt -rn -t fuse.dynafs -o TARGET)
    ((${#COMPREPLY[@]})) || _filedir -d
}

# A target first, and then the names of its snapshots if it is a mount.
_dynafs_offer_snapshot_operand() {
    local word operands=() is_value='' target path
    for word in "${words[@]:1:cword-1}"; do
        [[ $is_value || $word == -* ]] || operands+=("$word")
        case $word in
        *=*) is_value='' ;;
        --passfile | --keyfile | --extpass | --prefix | --keep-* | -o | --options) is_value=yes ;;
        *) is_value='' ;;
        esac
    done
    if ((${#operands[@]} < 2)); then
        [[ $subcommand == rollback ]] || _dynafs_offer_mounts
        ((${#COMPREPLY[@]})) || _filedir -d
    elif [[ $subcommand == delete || $subcommand == diff ]]; then
        target=${operands[1]//\\/}
        for path in "${target/#\~/$HOME}"/.dynafs/snapshots/*; do
            [[ -d $path && ${path##*/} == "${cur//\\/}"* ]] && COMPREPLY+=("$(printf %q "${path##*/}")")
        done
    fi
}

# Bash replaces only what follows the last "=".
_dynafs_offer_mount_options() {
    local item=${cur##*,} replaced=${cur##*=}
    compopt -o nospace
    if [[ $item == *=* ]]; then
        cur=${item#*=}
        _dynafs_offer_value "--${item%%=*}"
    elif [[ $program != dynafs ]]; then
        cur=$item
        _dynafs_offer "cache= cache_size= grace= outage= fsync= takeover accept_older" "${replaced%"$item"}"
    else
        cur=$item
        _dynafs_offer "ro follow allow_other allow_root suid dev noexec sync dirsync degraded nonempty
            allow_suid allow_dev cache= cache_size= fsync= grace= outage= takeover accept_older
            nosymfollow uid= gid= min_generation= line= passfile= keyfile= extpass= engine= idle=" "${replaced%"$item"}"
    fi
}

# Fails if $1 is not an option that takes a value.
_dynafs_offer_value() {
    case $1 in
    --passfile | --keyfile | --new-passfile | --new-keyfile) _filedir ;;
    --extract) _filedir -d ;;
    --snapshot | --path) COMPREPLY=() ;;
    --extpass) mapfile -t COMPREPLY < <(compgen -c -- "$cur") ;;
    --engine) _dynafs_offer "auto gpu cpu" ;;
    --vector) _dynafs_offer "plain avx2 avx512" ;;
    --chunk-size) _dynafs_offer "4K 8K 16K 32K 64K 128K 256K 512K 1M" ;;
    --cipher)
        case $subcommand in
        stats | keystream) _dynafs_offer "meaa maa orsca plbc" ;;
        speed) _dynafs_offer "$ciphers suite alone baseline" ;;
        *) _dynafs_offer "$ciphers" ;;
        esac
        ;;
    -o | --options) _dynafs_offer_mount_options ;;
    --idle | --kdf-memory | --kdf-time | --slot | --keep | --sizes | --threads | --rounds | --keys | --seed | \
        --keep-* | --limit | --prefix | --key | --nonce | --bytes) ;;
    *) return 1 ;;
    esac
    return 0
}

_dynafs_offer_options() {
    local key="--passfile --keyfile --extpass" kdf="--kdf-memory --kdf-time" options=
    case $program:$subcommand in
    dynafs:) options="$key --foreground --engine --idle -o --unmount --force --all --status --compact --json --prometheus" ;;
    dynafs-mkfs:) options="$key $kdf --cipher --allow-weak-cipher --chunk-size" ;;
    dynafs-fsck:) options="$key --repair --limit --keep --no-key --extract --snapshot --path --engine --json" ;;
    dynafs-copy:) options="--verify --json" ;;
    dynafs-snapshot:create) options="$key --prefix --json" ;;
    dynafs-snapshot:prune)
        options="$key --keep-last --keep-hourly --keep-daily --keep-weekly --keep-monthly --prefix --dry-run --json"
        ;;
    dynafs-snapshot:?*) options="$key --json" ;;
    *:list) options=--json ;;
    *:add) options="$key $kdf --new-passfile --new-keyfile" ;;
    *:change) options="$key $kdf --new-passfile --new-keyfile --slot" ;;
    *:remove) options="$key --slot" ;;
    *:recovery) options=$key ;;
    *:rotate)
        options="$key $kdf --new-passfile --new-keyfile --cipher --allow-weak-cipher --chunk-size --engine --json"
        ;;
    *:speed) options="--cipher --sizes --threads --engine --chunk-size --vector --rounds --json" ;;
    *:stats) options="--cipher --keys --seed --json" ;;
    *:keystream) options="--cipher --key --nonce --bytes --engine" ;;
    esac
    [[ $program == dynafs || $program == dynafs-bench ]] || options+=" -o --options"
    _dynafs_offer "$options --help --version"
}

_dynafs() {
    # shellcheck disable=SC2034 # _init_completion sets them all.
    local cur prev words cword split
    _init_completion -s || return
    local ciphers="meaa aes-256-gcm orsca plbc aes-256-gcm-siv meaa-bare aes-gcm-siv-fk"
    local program=${1##*/} subcommands='' subcommand='' word
    case $program in
    dynafs-key) subcommands="list add change remove recovery rotate" ;;
    dynafs-snapshot) subcommands="create list delete prune diff rollback" ;;
    dynafs-bench) subcommands="speed stats keystream" ;;
    esac
    for word in "${words[@]:1:cword-1}"; do
        [[ -z $subcommand && " $subcommands " == *" $word "* ]] && subcommand=$word
    done

    if _dynafs_offer_value "$prev"; then
        return
    elif [[ $cur == -* ]]; then
        _dynafs_offer_options
    elif [[ $subcommands && -z $subcommand ]]; then
        _dynafs_offer "$subcommands"
    elif [[ $program == dynafs-snapshot ]]; then
        _dynafs_offer_snapshot_operand
    elif [[ $program == dynafs-bench ]]; then
        _dynafs_offer_options
    elif [[ " ${words[*]} " =~ \ (-u|--unmount|--status|--compact)\  ]]; then
        _dynafs_offer_mounts
    else
        _filedir -d
    fi
}

complete -F _dynafs dynafs dynafs-mkfs dynafs-fsck dynafs-copy dynafs-key dynafs-snapshot dynafs-bench
