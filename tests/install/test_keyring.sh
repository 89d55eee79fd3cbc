# shellcheck shell=bash source=tests/install/machine.sh
# A user who installed under ~/.local mounts with a password from gnome-keyring, by the guide's command and its unit.
source "$(dirname "$0")/machine.sh"
need_programs dbus-daemon gnome-keyring-daemon secret-tool
DESTDIR=/run/staged quietly cmake --install "$build" --prefix /home/ada/.local
PATH=/run/staged/home/ada/.local/bin:$PATH add_ada
cp -r /run/staged/home/ada/.local /home/ada
chown -R ada: /home/ada/.local
PATH=/home/ada/.local/bin:$PATH
vault=/home/ada/vault

export DBUS_SESSION_BUS_ADDRESS=unix:path=/run/user/ada/bus
as_ada dbus-daemon --session --address $DBUS_SESSION_BUS_ADDRESS --fork
printf "login words" | as_ada gnome-keyring-daemon --foreground --unlock --components secrets >keyring.log 2>&1 &
eventually as_ada dbus-send --session --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.GetNameOwner \
    string:org.freedesktop.secrets

read_section "Unlock from the keyring" 5
tr -d '\n' <pass | as_ada sh block1
as_ada sh block2
as_ada sh -c "echo kept >$vault/note"
as_ada dynafs --unmount $vault

as_ada sh block4
unit=/home/ada/.config/systemd/user/graphical-session.target.wants/dynafs@vault.service
for action in Start Stop; do
    { cat block3 && unit_commands Exec$action $unit; } >$action
done
as_ada env PATH=/usr/bin sh Start
[[ $(as_ada cat $vault/note) == kept ]]
as_ada env PATH=/usr/bin sh Stop

as_ada sh block5
expect_status 1 as_ada sh block2
expect_status 1 findmnt $vault
