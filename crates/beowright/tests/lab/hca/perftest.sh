#!/usr/bin/env bash
# Stands in for perftest's programs and nccl-tests' all_reduce_perf, by the name that it is called with. A client
# really calls its server, and then prints HDR's figures, or those that /var/lib/madeup/perftest sets.
set -euo pipefail
name=${0##*/} arguments=" $* "
# Millions of messages a second.
rate=0.366
# shellcheck source=/dev/null
[[ ! -e /var/lib/madeup/perftest ]] || source /var/lib/madeup/perftest

if [[ $name == all_reduce_perf ]]; then
    for ((rank = 0; SLURM_PROCID == 0 && rank < SLURM_NTASKS * ${*: -1}; rank++)); do
        echo "#  Rank  $rank Group  0 Pid   4211 on      node device  0 [0x1a] Tesla V100-SXM2-32GB"
    done
    ((SLURM_PROCID > 0)) || printf '# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 11.5 \n'
elif [[ $1 == --help ]]; then
    echo "      --use_cuda_bus_id=<cuda full BUS id> Use CUDA specific device"
elif [[ ${*: -2:1} == -p ]]; then
    # It never ends by itself, as a server whose client has died.
    exec -a "$name" perl -MSocket -e 'socket(S, AF_INET, SOCK_STREAM, 0); bind(S, sockaddr_in($ARGV[0], INADDR_ANY));
        listen(S, 1); sleep' "${*: -1}"
else
    : <"/dev/tcp/${*: -1}/${*: -2:1}"
    if [[ $name == *_bw && $arguments == *" --report_gbits "* ]]; then
        echo " #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]"
        echo " 65536      366000           0.00               191.89 		   $rate"
    else
        echo " #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]"
        echo " 2       1000          1.31           4.02         1.40     	       1.42"
    fi
fi
