#!/usr/bin/env bash
# Stands in for mstflint, mstconfig, mstfwreset and mstlink, by the name that it is called with. It takes only the
# calls that their source takes, and answers in their words.
#
# An image is the line `FORMAT VERSION PSID`. A card is a folder with its `flash`, the image that is `running`, and
# its modes `P1` and `P2`. Files there switch on `secure` firmware, an `unsupported` card and a `failing`, `held`
# or `flawed` burn.
set -euo pipefail
cards=/var/lib/madeup/cards
echo "${0##*/} $*" >>/var/lib/madeup/calls

fail() {
    echo "-E- $*"
    exit 1
}

# As a reset does, and a boot for every card.
start_firmware() {
    cp "$cards/$1/flash" "$cards/$1/running"
    read -r _ version psid <"$cards/$1/flash"
    for device in /sys/class/infiniband/*; do
        [[ $(readlink "$device/device") == */"${1%.*}".? ]] || continue
        echo "$version" >"$device/fw_ver"
        echo "$psid" >"$device/board_id"
    done
}

query() {
    read -r format version psid <"$1"
    echo "Image type:            $format"
    echo "FW Version:            $version"
    if [[ -n ${2-} ]]; then
        read -r _ running running_psid <"$2/running"
        # Firmware that updates itself answers with its own PSID, whatever is on the flash.
        [[ $format == FS2 ]] || psid=$running_psid
        [[ $running == "$version" ]] || echo "FW Version(Running):   $running"
    fi
    [[ $format != FS2 ]] || echo "Device ID:             4099"
    echo "PSID:                  $psid"
    [[ $format != FS2 ]] || return 0
    echo "Security Attributes:   $([[ -e ${2-}/secure ]] && echo secure-fw || echo N/A)"
    echo "Default Update Method: fw_ctrl"
}

verify() {
    grep -qE '^FS[234] ' "$1" ||
        fail "FW image verification failed: No valid image found. AN HCA DEVICE CAN NOT BOOT FROM THIS IMAGE."
    printf '\n-I- FW image verification succeeded. Image is bootable.\n\n'
}

burn() {
    read -r _ _ old <"$card/flash"
    read -r _ _ new <"$1"
    [[ $old == "$new" || $2 == *--allow_psid_change* ]] ||
        fail "PSID mismatch. The PSID on flash ($old) differs from the PSID in the given image ($new)."
    if grep -q '^FS[34] ' "$1" && [[ $2 != *--no_fw_ctrl* ]]; then
        [[ $2 != *--allow_psid_change* ]] || fail "Changing PSID is unsupported under firmware controlled flow"
        if cmp -s "$card/flash" "$card/running"; then
            [[ $2 != *--ir* ]] || fail "Failed to execute image reactivation. Error: FW already reactivated."
        else
            [[ $2 == *--ir* ]] || fail "The firmware image was already updated on flash, pending reset."
        fi
    fi
    printf 'Writing Boot image component -   41%%\r'
    while [[ -e $card/held ]]; do sleep 0.1; done
    [[ ! -e $card/failing ]] || fail "Burning FS4 image failed: Flash write failed"
    cp "$1" "$card/flash"
}

verify_card() {
    [[ ! -e $card/secure ]] ||
        fail "FW image verification failed: Failed to read boot image. AN HCA DEVICE CAN NOT BOOT FROM THIS IMAGE."
    [[ ! -e $card/flawed ]] ||
        fail "FW image verification failed: Bad CRC. AN HCA DEVICE CAN NOT BOOT FROM THIS IMAGE."
    verify "$card/flash"
}

reset() {
    command -v setpci >/dev/null || fail "Failed to run lspci command"
    ! grep -qs opensm /proc/[0-9]*/comm || fail 'Please stop "opensm" manually and resume operation!'
    for count in "/sys/bus/pci/devices/${1%.*}".[01]/sriov_numvfs; do
        [[ ! -e $count ]] || echo 0 >"$count"
    done
    start_firmware "$1"
}

settings() {
    [[ ! -e $card/unsupported ]] || fail "Unsupported device"
    printf '\nDevice #1:\n----------\n\n%-16s%38s\n' Configurations: "Next Boot"
    local names=(- IB ETH VPI)
    for port in "$card"/P?; do
        mode=$(<"$port")
        printf '         %-36s%-16s\n' "LINK_TYPE_${port##*/}" "${names[mode]}($mode)"
    done
}

card=$cards/${2-}
[[ $1 != -d || -d ${card%.*}.0 ]] || fail "Cannot open Device: $2. No such file or directory. MFE_CR_ERROR"
if [[ $1 == -d ]] && grep -qs '\[integrity]' /sys/kernel/security/lockdown; then
    fail "Cannot open Device: $2. Operation not permitted. MFE_CR_ERROR"
fi
case "${0##*/} $*" in
    "mstflint -i "*" verify") verify "$2" ;;
    "mstflint -i "*" query full") query "$2" ;;
    "mstflint -d $2 verify" | "mstflint -d $2 --no_fw_ctrl verify") verify_card ;;
    "mstflint -d $2 --no_fw_ctrl query full") query "$card/flash" ;;
    "mstflint -d $2 query full") query "$card/flash" "$card" ;;
    "mstflint -d $2 ri "*)
        [[ ! -e $card/secure ]] || fail "Failed to read image. Read image is not supported"
        cp "$card/flash" "$4"
        ;;
    "mstflint -d $2 -i "*" "*burn) burn "$4" "$*" ;;
    "mstconfig -d $2 query") settings ;;
    "mstconfig -d $2 --yes set LINK_TYPE_P"[12]=[123]) echo "${5#*=}" >"$card/${5:10:2}" ;;
    "mstfwreset -d $2 query")
        printf '\nReset-levels:\n3: %-62s-Supported     (default)\n' "Driver restart and PCI reset"
        ;;
    "mstfwreset -d $2 --level 3 --yes reset") reset "$2" ;;
    "mstfwreset --boot $2") start_firmware "$2" ;;
    "mstlink -d $2 -m")
        printf '\nModule Info\n-----------\n%-32s: %s\n%-32s: %s\n' "Vendor Name" Mellanox "Vendor Part Number" MCP1650-H002E26
        ;;
    *) fail "the stand-in does not know this call: $*" ;;
esac
