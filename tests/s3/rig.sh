# shellcheck shell=bash
# A real S3 server on loopback for a shell test. Source this, and call these from the main shell, since the
# server ends with the process that started it. To pause it, send STOP and CONT to $s3_pid.

s3_script=$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../../scripts/s3-server

# Exports what a command of scripts/s3-server prints.
s3_export() {
    local lines line
    lines=$("$s3_script" "$@") || return
    while read -r line; do export "${line?}"; done <<<"$lines"
}

# s3_start DIR [KIND]: starts a server in the new folder DIR, with the bucket s3://bucket, and points the AWS_*
# variables, HOME and XDG_* at it. Returns 77 if the server is not installed, which is how a test skips.
s3_start() {
    local name
    for name in $(compgen -e); do
        [[ $name != AWS_* && ${name,,} != *_proxy ]] || unset "$name"
    done
    mkdir "$1" && s3_dir=$(realpath "$1") && s3_export prepare "$s3_dir" "${2:-minio}" && s3_restart
}

# Starts it again after s3_kill, on the same port and with the same objects.
s3_restart() {
    "$s3_script" serve "$s3_dir" &
    s3_pid=$!
    "$s3_script" await "$s3_dir" "$s3_pid"
}

s3_kill() {
    [[ -n ${s3_pid-} ]] || return 0
    kill -KILL "$s3_pid"
    wait "$s3_pid" 2>/dev/null || true
    s3_pid=
    "$s3_script" tidy "$s3_dir"
}

# Exports a key that can only read. Call it in a subshell to keep the other.
s3_use_read_only() {
    s3_export read-only "$s3_dir"
}
