#!/bin/sh
# Stands in for scontrol, squeue and sacct, with the files that slurm.rs has written beside its links.
set -eu
cd "$(dirname "$0")"

if [ -e down ]; then
    echo "Unable to contact slurm controller" >&2
    exit 1
fi
line="$(basename "$0") $*"
case $line in
    scontrol*node) cat nodes ;;
    scontrol*config) echo "AccountingStorageType = accounting_storage/slurmdbd" ;;
    scontrol*version) echo "slurm 24.11.5" ;;
    squeue*) sed "s/¦/${line##*:0}/g" queue ;;
    sacct*) cat history ;;
    *) exit 1 ;;
esac
