#!/bin/bash
# Prints what real Slurm makes of one side of a site: the folder $1, and `before` or `after`. It runs as root in a lab's
# node, in namespaces of its own, so that the host name may be the controller's, no packet leaves and no process stays.
set -u
site=$1 side=$2 controller=$3
shift 3

for folder in /var/spool /var/log /var/lib/slurm /mnt; do mount -t tmpfs none $folder; done
ip link set lo up
# Only the primary has an address. With the standby's too, it would tell itself to stand down.
ip address add 10.0.0.1/32 dev lo
echo 'hosts: files' >/mnt/nsswitch && mount --bind /mnt/nsswitch /etc/nsswitch.conf
mount --bind "$site/hosts" /etc/hosts
hostname "$controller"

# Slurm's files as node $1 has them. There is no database here, and the users and folders are this machine's.
use_files_of() {
    rm -rf /mnt/etc
    if [[ $side == before ]]; then cp -r "$site/before" /mnt/etc; else cp -r "$site/after/$1/etc/slurm" /mnt/etc; fi || exit
    sed -i -E 's,(accounting_storage/)slurmdbd,\1none,; /^(AccountingStorage(TRES|Enforce)|PluginDir|SlurmUser)/Id' $SLURM_CONF
    grep -oiP '^(StateSaveLocation|SlurmdSpoolDir)=\K/var/\S+|^Slurm\w+(Log|Pid)File=\K/var/\S+(?=/)' $SLURM_CONF | xargs mkdir -p
}
export SLURM_CONF=/mnt/etc/slurm.conf

use_files_of "$1"
slurmctld -D -i >/mnt/log 2>&1 &
until timeout 5 scontrol ping 2>/dev/null | grep -q 'primary.* is UP'; do
    if ! kill -0 $! 2>/dev/null || ((SECONDS > 60)); then
        cat /mnt/log >&2
        exit 1
    fi
    sleep 0.1
done
scontrol show config | sed -nE 's/^(\S+) += ?(.*)/config\t\1\t\2/p'
for kind in partition node; do
    scontrol -a -o show $kind | while read -r name rest; do
        sed -E 's/ +([A-Z][A-Za-z_\/]+=)/\n\1/g' <<<"$rest" | sed -E "s/^([^=]+)=/$name\t\1\t/"
    done
done
for node; do
    use_files_of "$node"
    timeout 20 slurmd -G -N "$node" 2>&1 | grep -o 'Gres Name=.*' | nl -w1 -s$'\tGres\t' | sed "s/^/devices of $node, line /"
done
