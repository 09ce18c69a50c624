# shellcheck shell=sh
# Slurm's task prolog reads this before each task, so it starts no program.

devices=/sys/class/infiniband chosen=

# NAME VALUE. The user's own value wins. One of ours, which srun has brought from another node or step, does not.
offer() {
    present='' ours=''
    eval "present=\${$1:-} ours=\${BEOWRIGHT_$1:-}"
    [ -z "$present" ] || [ "$present" = "$ours" ] || return 0
    if [ -n "$2" ]; then
        echo "export $1=$2"
        echo "export BEOWRIGHT_$1=$2"
    elif [ -n "$present" ]; then
        echo "unset $1"
    fi
}

# FILE. Sets `line`, which is empty where the file cannot be read.
first_line() {
    line=
    { read -r line <"$1"; } 2>/dev/null || true
}

# PORT... Chooses those that are active, and fails if none is.
choose() {
    none=1
    for port; do
        first_line "$devices/${port%:*}/ports/${port#*:}/state"
        [ "${line%%:*}" = 4 ] || continue
        none=0
        case ,$chosen, in
            *,"$port",*) ;;
            *) chosen=${chosen:+$chosen,}$port ;;
        esac
    done
    return $none
}

# INDEX PORTS... If the task has that GPU, it gets the nearest group of ports with an active one.
near_gpu() {
    case ,${SLURM_STEP_GPUS:-${SLURM_JOB_GPUS:-}}, in
        *,"$1",*) shift ;;
        *) return 0 ;;
    esac
    for group; do
        # shellcheck disable=SC2086 # A group is several words.
        if choose $group; then break; fi
    done
}

# INTERFACE always|alone PORT... A task without GPUs gets all ports. UCX gets the interface for TCP
# always, or only where it can open no port.
offer_ports() {
    interface=$1 when=$2
    shift 2
    [ -n "$chosen" ] || choose "$@" || true
    set -- /dev/infiniband/uverbs*
    [ "$when" = always ] || [ -z "$chosen" ] || [ ! -e "$1" ] || interface=
    offer NCCL_IB_HCA "${chosen:+=$chosen}"
    offer UCX_NET_DEVICES "$chosen${chosen:+${interface:+,}}$interface"
}

# VERSION INTERFACES. The index of the IPv4 address moves when addresses come and go. It is offered if all ports agree.
offer_gid() {
    common='' rest=${chosen:+$chosen,}
    while [ -n "$rest" ]; do
        port=${rest%%,*} rest=${rest#*,} found=none
        folder=$devices/${port%:*}/ports/${port#*:}
        for index in 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15; do
            first_line "$folder/gid_attrs/ndevs/$index"
            case " $2 " in
                *" $line "*) first_line "$folder/gids/$index" ;;
                *) continue ;;
            esac
            case $line in
                0000:0000:0000:0000:0000:ffff:*) first_line "$folder/gid_attrs/types/$index" ;;
                *) continue ;;
            esac
            if [ "${line##*v}" = "$1" ]; then
                found=$index
                break
            fi
        done
        if [ "${common:-$found}" = "$found" ]; then common=$found; else common=none; fi
    done
    offer UCX_IB_GID_INDEX "${common#none}"
    offer NCCL_IB_GID_INDEX "${common#none}"
}
