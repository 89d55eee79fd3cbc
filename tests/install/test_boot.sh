# shellcheck shell=bash source=tests/install/machine.sh
# With the guide's commands, the unit mounts with a password that only one TPM can decrypt. swtpm stands in for that.
source "$(dirname "$0")/machine.sh"
need_programs ip swtpm systemd-creds tpm2_pcrextend
quietly cmake --install "$build" --prefix /usr/local
mount -t tmpfs tmpfs /srv
mkdir /srv/vault
rm -rf /etc/dynafs
[[ -s /etc/machine-id ]] || systemd-id128 new >/etc/machine-id
dynafs-mkfs "${quick[@]}" /srv/.vault <pass >/dev/null

ip link set lo up
export SYSTEMD_TPM2_DEVICE=swtpm:host=127.0.0.1,port=2321
export TPM2TOOLS_TCTI=$SYSTEMD_TPM2_DEVICE

# Starts the TPM whose state is in the folder $1, in place of any other. As firmware would, it then records the
# Secure Boot settings, for which $2 stands.
boot() {
    if [[ ${tpm-} ]]; then
        tpm2_shutdown --clear
        kill "$tpm"
        wait "$tpm" || true
    fi
    mkdir -p "$1"
    swtpm socket --tpm2 --tpmstate "dir=$scratch/$1" --flags not-need-init,startup-clear \
        --server type=tcp,port=2321 --ctrl type=tcp,port=2322 &
    tpm=$!
    eventually tpm2_pcrread sha256:7
    tpm2_pcrextend "7:sha256=$(sha256sum <<<"${2-usual}" | cut -c -64)"
}

boot ours
read_section "Unlock at boot" 3
bash -e -o pipefail block1 <pass
sh block3
for action in Start Stop; do
    { cat block2 && unit_commands Exec$action /etc/systemd/system/default.target.wants/dynafs@vault.service; } >$action
done
sh Start
echo kept >/srv/vault/note
sh Stop

boot another
expect_status 1 sh Start
expect_status 1 findmnt /srv/vault

boot ours
sh Start
[[ $(</srv/vault/note) == kept ]]
sh Stop

boot ours changed
expect_status 1 sh Start
# The kernel would free the sessions that a refusal leaves open in the TPM. Here only a restart does.
boot ours changed
bash -e -o pipefail block1 <pass
dynafs-key remove --slot 1 /srv/.vault <pass
sh Start
[[ $(</srv/vault/note) == kept ]]
sh Stop
