#!/bin/sh

# MODULE... One that is missing must not keep the others out.
load() {
    for module; do
        modprobe "$module" || echo "cannot load $module" >&2
    done
    udevadm settle --timeout=30 || true
}

# NODE. The fabric's tools tell adapters apart by this text. One that starts with the name stays.
describe() {
    for device in /sys/class/infiniband/*; do
        [ -w "$device/node_desc" ] || continue
        case $(cat "$device/node_desc") in
            "$1 "*) ;;
            *) printf '%s %s' "$1" "${device##*/}" >"$device/node_desc" || true ;;
        esac
    done
}

# INTERFACE VERSION. For programs that connect through the RDMA connection manager.
roce() {
    if [ "$2" = 1 ]; then mode='IB/RoCE v1'; else mode='RoCE v2'; fi
    mountpoint -q /sys/kernel/config || mount -t configfs configfs /sys/kernel/config
    for port in /sys/class/infiniband/*/ports/*; do
        grep -qsxF "$1" "$port"/gid_attrs/ndevs/* || continue
        device=${port#/sys/class/infiniband/}
        settings=/sys/kernel/config/rdma_cm/${device%%/*}
        if ! mkdir -p "$settings" || ! echo "$mode" >"$settings/ports/${port##*/}/default_roce_mode"; then
            echo "cannot make $mode the default on $1" >&2
        fi
    done
}
