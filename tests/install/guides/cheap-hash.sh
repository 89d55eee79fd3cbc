#!/usr/bin/env bash
# Runs the built program whose name this was called by, with the cheapest password hash if it makes a key.
program=${0##*/}
case "$program $1" in
"dynafs-mkfs "* | "dynafs-key add" | "dynafs-key change" | "dynafs-key rotate")
    set -- "$@" --kdf-memory 1 --kdf-time 1
    ;;
esac
exec "${build:?}/bin/$program" "$@"
