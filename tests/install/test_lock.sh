# shellcheck shell=bash source=tests/install/machine.sh
# The guide's commands lock a volume, by hand and before sleep. A mock of logind on a private bus announces the sleep.
source "$(dirname "$0")/machine.sh"
need_programs dbus-daemon dbus-monitor dbus-send systemd-inhibit
/usr/bin/python3 -c 'import dbusmock' || skip "python3-dbusmock is not installed"
quietly cmake --install "$build" --prefix /usr/local
add_ada
vault=/home/ada/vault

# Mounts ada's volume with the command given, and leaves a program with a file open that holds $1.
mount_and_hold() {
    as_ada "${@:2}" <pass
    as_ada sh -c "exec 3>$vault/note && echo $1 >&3 && { sleep 600 >/dev/null 2>&1 & }"
}

expect_kept() {
    expect_locked $vault
    expect_status 1 as_ada touch $vault/autosave
    expect_status 1 touch $vault/autosave
    as_ada sh remount <pass
    [[ $(as_ada cat $vault/note) == "$1" ]]
    as_ada dynafs --unmount $vault
}

read_section "Lock a volume now" 2
cp block2 remount
mount_and_hold by-hand sh remount
as_ada sh block1
expect_kept by-hand

# mount(8) replaces a locked mount too.
echo "/home/ada/.vault $vault fuse.dynafs noauto,user" >/etc/fstab
mount_and_hold from-fstab mount $vault
as_ada sh block1
mount_and_hold again mount $vault
as_ada sh block1
expect_kept again

read_section "Lock before sleep" 3
unit=/usr/local/lib/systemd/system/dynafs-lock.service
sh block1
sh block3
[[ /etc/systemd/system/sleep.target.wants/dynafs-lock.service -ef $unit ]]
[[ /etc/systemd/system/sleep.target.requires/dynafs-lock.service -ef $unit ]]
grep -qx Before=sleep.target $unit
mkdir roots
dynafs-mkfs "${quick[@]}" roots.volume <pass >/dev/null
dynafs roots.volume roots <pass
mount_and_hold system sh remount
unit_commands ExecStart $unit | sh
expect_locked roots
expect_kept system

cat >bus.conf <<'END'
<busconfig>
  <type>system</type>
  <listen>unix:path=/run/dbus/system_bus_socket</listen>
  <policy context="default">
    <allow user="*"/> <allow own="*"/> <allow send_destination="*"/> <allow receive_sender="*"/>
  </policy>
</busconfig>
END
mkdir /run/dbus
dbus-daemon --config-file bus.conf --fork
/usr/bin/python3 -m dbusmock --system --template logind >logind.log 2>&1 &

logind() {
    dbus-send --system --print-reply --dest=org.freedesktop.login1 /org/freedesktop/login1 "$@"
}
is_delayed() {
    [[ $(logind org.freedesktop.login1.Manager.ListInhibitors) == *'"sleep"'*'"dynafs"'*'"delay"'* ]]
}
is_not_delayed() {
    ! is_delayed
}
announce_sleep() {
    /usr/bin/python3 -c 'import dbus, sys
dbus.SystemBus().get_object("org.freedesktop.login1", "/org/freedesktop/login1").EmitSignal(
    "org.freedesktop.login1.Manager", "PrepareForSleep", "b", [sys.argv[1] == "begins"],
    dbus_interface="org.freedesktop.DBus.Mock")' "$1"
}
# The unit asks for the delay a moment before it listens, so the first announcement may go unheard.
sleep_has_begun() {
    announce_sleep begins && is_not_delayed
}

eventually logind org.freedesktop.login1.Manager.ListInhibitors
as_ada sh block2
dynafs roots.volume roots <pass
mount_and_hold user sh remount
unit_commands ExecStart /home/ada/.config/systemd/user/default.target.wants/dynafs-lock.service >start
as_ada sh start &
service=$!
eventually is_delayed
announce_sleep ends
as_ada dynafs --status $vault >/dev/null
eventually sleep_has_begun
expect_locked $vault
wait $service
dynafs --status roots >/dev/null
expect_kept user
