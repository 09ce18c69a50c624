# Does what an installer does for one machine. It runs again when the node's entry in the cluster file changes.
# Arguments: NODE USER UID PUBLIC_KEY [INTERFACE NETWORK_UNIT]...
node=$1 user=$2 uid=$3 key=$4
shift 4

if [ ! -s /etc/machine-id ]; then
    echo "$node" >/etc/hostname
    cat >/etc/hosts <<EOF
127.0.0.1	localhost
127.0.1.1	$node

# The following lines are desirable for IPv6 capable hosts
::1	localhost ip6-localhost ip6-loopback
ff02::1	ip6-allnodes
ff02::2	ip6-allrouters
EOF
    # No RSA key: making one takes longer than the whole boot.
    for type in ed25519 ecdsa; do
        rm -f "/etc/ssh/ssh_host_${type}_key"
        ssh-keygen -q -t "$type" -N '' -C "root@$node" -f "/etc/ssh/ssh_host_${type}_key"
    done
    tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
fi

rm -f /etc/systemd/network/50-lab-*.network
while [ $# -gt 0 ]; do
    printf %s "$2" >"/etc/systemd/network/50-lab-$1.network"
    shift 2
done

# systemd would reset the mode of a share on either folder at every boot.
if mountpoint -q /home || mountpoint -q /srv; then
    mkdir -p /etc/tmpfiles.d
    ln -sf /dev/null /etc/tmpfiles.d/home.conf
fi

if ! getent passwd "$user" >/dev/null; then
    while getent passwd "$uid" >/dev/null; do uid=$((uid + 1)); done
    getent group "$user" >/dev/null || groupadd --gid "$uid" "$user" || groupadd "$user"
    useradd --uid "$uid" --gid "$user" --groups sudo --no-create-home --no-log-init --shell /bin/bash "$user"
fi
echo "$user ALL=(ALL:ALL) NOPASSWD: ALL" >"/etc/sudoers.d/90-lab-$(id -u "$user")"
chmod 440 /etc/sudoers.d/90-lab-*

# The home may be on a share, where the other nodes are doing the same at this moment.
home=$(getent passwd "$user" | cut -d: -f6)
mkdir -p "$home/.ssh"
exec 9<"$home/.ssh"
flock 9
if ! grep -qsxF "$key" "$home/.ssh/authorized_keys"; then
    [ -e "$home/.profile" ] || cp -r /etc/skel/. "$home"
    chmod 700 "$home/.ssh"
    (umask 077 && echo "$key" >>"$home/.ssh/authorized_keys")
    chown -R "$user:" "$home"
fi
