#!/bin/sh
# One OpenSM serves one port, and each cable between two hosts is a subnet of its own.
#   run      keeps one on each InfiniBand port, also on those that appear later
#   ready    waits until each on a cabled port is master or standby, and prints the routing engines in use
set -u

# Empty for all ports.
declared=''
pids=/run/beowright-opensm

# DEVICE. From HGX B200 on, one ConnectX chip leads to the NVSwitches, whose subnet has a manager of its own.
leads_to_nvlink() {
    pci=$(readlink -f "$1/device") || return
    grep -qs SW_MNG "${pci%.*}".?/vpd
}

# Prints the GUID, the state and the rate of each port. A virtual function cannot manage a subnet, and neither can a
# port with the capability IsSMDisabled.
ports() {
    for port in /sys/class/infiniband/*/ports/*; do
        [ "$(cat "$port/link_layer" 2>/dev/null)" = InfiniBand ] || continue
        [ ! -L "${port%/ports/*}/device/physfn" ] || continue
        [ $(($(cat "$port/cap_mask") + 0 & 0x400)) = 0 ] || continue
        ! leads_to_nvlink "${port%/ports/*}" || continue
        device=${port#/sys/class/infiniband/}
        case " $declared " in
            '  ' | *" ${device%%/*}:${port##*/} "*)
                echo "0x$(cut -d: -f5- "$port/gids/0" | tr -d :) $(cut -d: -f1 "$port/state") $(cat "$port/rate" 2>/dev/null)"
                ;;
        esac
    done
}

start() {
    log=/var/log/opensm.$1.log cache=/var/cache/opensm/$1
    [ ! -e "$log" ] || mv "$log" "$log.earlier"
    rm -f "$pids/$1.up"
    mkdir -p "$cache"
    OSM_CACHE_DIR=$cache OSM_TMP_DIR=$cache opensm --config /etc/opensm/opensm.conf --guid "$1" --log_file "$log" &
    echo $! >"$pids/$1"
}

runs() {
    [ -s "$pids/$1" ] && kill -0 "$(cat "$pids/$1")" 2>/dev/null
}

# Once a driver has restarted, OpenSM runs on without its device, and manages nothing.
end_if_cut_off() {
    pid=$(cat "$pids/$1")
    if readlink "/proc/$pid/fd/"* | grep -q '/infiniband/umad.* (deleted)$'; then
        kill -KILL "$pid"
        wait "$pid"
    fi
}

# The log may be rotated, so what it says of the start is kept.
is_up() {
    [ ! -e "$pids/$1.up" ] || return 0
    grep -qs 'SUBNET UP\|Entering STANDBY state' "/var/log/opensm.$1.log" || return
    grep 'ERR AC[0-9]\|PARSE ERROR\|tables configured on all' "/var/log/opensm.$1.log" >"$pids/$1.$$"
    mv "$pids/$1.$$" "$pids/$1.up"
}

run() {
    while :; do
        for guid in $(ports | cut -d' ' -f1); do
            if runs "$guid"; then end_if_cut_off "$guid"; fi
            if runs "$guid"; then is_up "$guid"; else start "$guid"; fi
        done
        sleep 10
    done
}

await() {
    log=/var/log/opensm.$1.log seconds=0
    until runs "$1" && is_up "$1"; do
        if [ $((seconds += 1)) -gt 240 ] || { [ $seconds -gt 15 ] && ! runs "$1"; }; then
            echo "OpenSM did not come up on port $1, and $log ends with: $(tail -n 2 "$log")" >&2
            exit 1
        fi
        sleep 1
    done
    # OpenSM comes up even where it could not read these files.
    if grep 'ERR AC[0-9]\|PARSE ERROR' "$pids/$1.up" >&2; then exit 1; fi
    sed -n 's/.* \([a-z]*\) tables configured on all switches.*/\1/p' "$pids/$1.up" | tail -n 1
}

# Up to 3.3.24 it says SUBNET UP on such links too.
can_run_the_links() {
    ports | grep -q '^[^ ]* [2-5] .* [NX]DR)$' || return 0
    release=$(opensm --version | grep -Eo 'OpenSM 3\.3\.(1?[0-9]|2[0-4])([^0-9]|$)') || return 0
    echo "$release lets only small packets through NDR links; install NVIDIA's package opensm" >&2
    return 1
}

ready() {
    can_run_the_links || exit
    for guid in $(ports | cut -d' ' -f1,2 | sed -n 's/ [2-5]$//p'); do await "$guid"; done
}

case ${1:-} in
    run) run ;;
    ready) ready ;;
    *) echo "usage: $0 run|ready" >&2 && exit 2 ;;
esac
