#!/bin/sh
# One OpenSM serves one port, and each cable between two hosts is a subnet of its own.
#   run      keeps one on each InfiniBand port, also on those that appear later
#   ready    waits until each on a cabled port is master or standby, and prints the routing engines in use
set -u

# Empty for all ports.
declared=''
pids=/run/beowright-opensm

# Prints the GUID and the state of each port.
ports() {
    for port in /sys/class/infiniband/*/ports/*; do
        [ "$(cat "$port/link_layer" 2>/dev/null)" = InfiniBand ] || continue
        device=${port#/sys/class/infiniband/}
        case " $declared " in
            '  ' | *" ${device%%/*}:${port##*/} "*)
                echo "0x$(cut -d: -f5- "$port/gids/0" | tr -d :) $(cut -d: -f1 "$port/state")"
                ;;
        esac
    done
}

start() {
    log=/var/log/opensm.$1.log cache=/var/cache/opensm/$1
    [ ! -e "$log" ] || mv "$log" "$log.earlier"
    mkdir -p "$cache"
    OSM_CACHE_DIR=$cache OSM_TMP_DIR=$cache opensm --config /etc/opensm/opensm.conf --guid "$1" --log_file "$log" &
    echo $! >"$pids/$1"
}

runs() {
    [ -s "$pids/$1" ] && kill -0 "$(cat "$pids/$1")" 2>/dev/null
}

run() {
    while :; do
        for guid in $(ports | cut -d' ' -f1); do
            runs "$guid" || start "$guid"
        done
        sleep 10
    done
}

await() {
    log=/var/log/opensm.$1.log seconds=0
    until runs "$1" && grep -qs 'SUBNET UP\|Entering STANDBY state' "$log"; do
        if [ $((seconds += 1)) -gt 240 ] || { [ $seconds -gt 15 ] && ! runs "$1"; }; then
            echo "OpenSM did not come up on port $1, and $log ends with: $(tail -n 2 "$log")" >&2
            exit 1
        fi
        sleep 1
    done
    # OpenSM comes up even where it could not read these files.
    if grep 'ERR AC[0-9]\|PARSE ERROR' "$log" >&2; then exit 1; fi
    sed -n 's/.* \([a-z]*\) tables configured on all switches.*/\1/p' "$log" | tail -n 1
}

case ${1:-} in
    run) run ;;
    ready) for guid in $(ports | sed -n 's/ [2-5]$//p'); do await "$guid"; done ;;
    *) echo "usage: $0 run|ready" >&2 && exit 2 ;;
esac
