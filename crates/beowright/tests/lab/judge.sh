#!/bin/bash
# Starts the real slurmctld and slurmd on each folder under $1 that has a slurm.conf. It runs as root in a lab's node.
# Prints `FOLDER<tab>accepted|refused|unjudged<tab>WHY`. Unjudged means that this machine lacks what the file needs.
set -u

lacking='nvml|rsmi|oneapi|jwt|slurm\.key|lua|jobcomp/mysql|topology\.conf|(Suspend|Resume)Program|^no verdict'
node_lacks="$lacking|PMIx|Read-only file system|can.t stat gres|namespace"
noise='more than once|MailProg|state file|will be lost|SlurmctldPid ==|latency|not stored|not to be stored|differs from hardware'

# Whether the daemon says $1, and lives on. If not, $why has its complaints.
starts() {
    local ready=$1 line patience=5 status=255 end=$((SECONDS + 6))
    shift
    why=''
    exec 3< <(exec "$@" 2>&1)
    local daemon=$!
    while read -r -t $patience line <&3; status=$?; ((status == 0)); do
        [[ $line != *"$ready"* ]] || patience=0.1
        [[ $line != *error:* && $line != *fatal:* || $line =~ $noise ]] || why+="${line#"$1": }; "
        ((SECONDS < end)) || kill -STOP "$daemon"
    done
    kill -KILL "$daemon"
    # Above 128, `read` ran out of time: the daemon is quiet, and has not ended.
    [[ $status -gt 128 && $why != *fatal:* ]] || return 1
    why="no verdict: $why"
    [[ $patience != 5 ]]
}

# The names in the values of the keys $1.
names() {
    local lists
    lists=$(sed 's/#.*//' "$work"/etc/* | grep -oiP "\\b($1)\\s*=\\s*\"?\\K[^\\s\"\\\\]+" | grep -vix default | tr '()\n' ,,,)
    SLURM_CONF=$work/stub scontrol show hostnames "$lists"
}

# In namespaces of its own, so that the host name may be the controller's, no packet leaves and no process stays.
judge() {
    local verdict=accepted why='' node host
    work=/run/judge
    mkdir -p $work && mount -t tmpfs none $work && mkdir $work/state $work/spool && cp -r "$1" $work/etc
    printf 'ClusterName=a\nSlurmctldHost=a\n' >$work/stub
    export SLURM_CONF=$work/etc/slurm.conf
    ip link set lo up
    ip address add 192.0.2.1/32 dev lo
    echo 'hosts: files' >$work/nsswitch && mount --bind $work/nsswitch /etc/nsswitch.conf
    names 'NodeName|NodeAddr|NodeHostname|SlurmctldHost|Control(Machine|Addr)|Backup(Controller|Addr)' |
        sed 's/^/192.0.2.1 /' >$work/hosts && mount --bind $work/hosts /etc/hosts
    host=$(names SlurmctldHost | head -n1)
    hostname "${host:-$(names ControlMachine | head -n1)}"
    node=$(names NodeName | tail -n1)
    # There is no database here.
    if grep -q '^[^#]*accounting_storage/slurmdbd' $SLURM_CONF; then
        sed -i -E 's,(accounting_storage/)slurmdbd,\1none,; /^AccountingStorage(TRES|Enforce)/Id' $SLURM_CONF
    fi
    # The last value of a key counts. These are the ones that name this machine's users and folders.
    printf '%s\n' '' '' SlurmUser=root SlurmdUser=root StateSaveLocation=$work/state SlurmdSpoolDir=$work/spool \
        Slurm{ctld,d}PidFile=$work/pid Slurm{ctld,d}LogFile=$work/log JobCompLoc=$work/jobs \
        PluginDir="$(echo /usr/lib/*/slurm-wlm)" >>$SLURM_CONF

    cd $work || return
    if ! starts 'Running as primary controller' slurmctld -D -i -v; then
        [[ $why =~ $lacking ]] && verdict=unjudged || verdict=refused
    elif [[ -n $node ]] && ! starts 'slurmd started on' slurmd -D -v -N "$node"; then
        [[ $why =~ $node_lacks ]] || verdict=refused
    else
        why=''
    fi
    printf '%s\t%s\t%s\n' "$(basename "$1")" $verdict "$why"
}

if [[ $1 == --one ]]; then
    judge "$2"
    exit
fi
touch /dev/nvidia{0..7}
# Most of the time goes to waiting, so several run at once.
printf '%s\0' "$1"/*/ | xargs -0 -n1 -P4 unshare --net --uts --mount --pid --fork bash "$0" --one 2>/dev/null
