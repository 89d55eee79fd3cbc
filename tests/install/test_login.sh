# shellcheck shell=bash source=tests/install/machine.sh
# With the guide's configuration, pam_mount mounts a volume at login, and unmounts it when the last session ends.
source "$(dirname "$0")/machine.sh"
need_programs pamtester
quietly cmake --install "$build" --prefix /usr/local
rm -f /etc/security/pam_mount.conf.xml
DPKG_FORCE=confmiss install_downloaded libpam-mount libpam-mount-bin
add_ada
vault=/home/ada/vault

read_section "Unlock at login" 2
echo "ada:first login" | chpasswd
as_ada python3 terminal.py block1 "correct horse" "first login"
sed -i '/<\/pam_mount>/e cat block2' /etc/security/pam_mount.conf.xml
printf '@include common-%s\n' auth account session >/etc/pam.d/dynafs-test

# Does these steps of a login with the password $1.
login() {
    pamtester dynafs-test ada "${@:2}" <<<"$1"
}

login "first login" authenticate open_session
as_ada sh -c "exec 3>$vault/note && echo kept >&3 && { sleep 600 >/dev/null 2>&1 & }"
login "first login" authenticate open_session close_session
[[ $(as_ada cat $vault/note) == kept ]] || fail "the end of a second session unmounted the volume"
login "first login" authenticate close_session
expect_status 1 findmnt $vault
flock --nonblock /home/ada/.vault true

login "first login" authenticate open_session
[[ $(as_ada cat $vault/note) == kept ]]
dynafs --unmount --force --all
login "first login" authenticate close_session

echo "ada:second login" | chpasswd
login "second login" authenticate open_session
expect_status 1 findmnt $vault
login "second login" authenticate close_session
echo "dynafs-key change ${quick[*]} ~/.vault" >change
as_ada python3 terminal.py change "first login" "second login"
login "second login" authenticate open_session
[[ $(as_ada cat $vault/note) == kept ]]
login "second login" authenticate close_session

# The guide says that its second line may be left out.
sed -i /fuseumount/d /etc/security/pam_mount.conf.xml
login "second login" authenticate open_session
findmnt $vault
login "second login" authenticate close_session
expect_status 1 findmnt $vault
