# The installer's steps that only a virtual machine needs; boot.rs appends the calls.

# INTERFACE OWN_ADDRESS KEEPERS_ADDRESS RELAY_PORT. The card lives in a network namespace of its own, where the
# node's routes and firewall do not reach, and two proxies join it to the node's loopback.
add_console() {
    units=/etc/systemd/system
    cat >$units/lab-console-link.service <<UNIT
[Unit]
Description=Set up the link to the lab
DefaultDependencies=no

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -ec 'ip netns add lab; ip link set $1 netns lab; ip -n lab address add $2/30 dev $1; ip -n lab link set $1 up'
UNIT
    add_proxy lab-console "$2:22" NetworkNamespacePath=/run/netns/lab 127.0.0.1:22 ''
    rm -f $units/lab-relay.* $units/sockets.target.wants/lab-relay.socket
    [ -z "$4" ] || add_proxy lab-relay "127.0.0.1:$4" '' "$3:$4" NetworkNamespacePath=/run/netns/lab
}

# NAME LISTEN SOCKET_SETTING TARGET SERVICE_SETTING
add_proxy() {
    cat >"$units/$1.socket" <<UNIT
[Unit]
Requires=lab-console-link.service
After=lab-console-link.service

[Socket]
ListenStream=$2
NoDelay=yes
$3
UNIT
    cat >"$units/$1.service" <<UNIT
[Service]
ExecStart=/lib/systemd/systemd-socket-proxyd $4
$5
UNIT
    mkdir -p "$units/sockets.target.wants"
    ln -sf "$units/$1.socket" "$units/sockets.target.wants/"
}

# USER. Otherwise most logins would wait for the user's own systemd to start.
keep_user_running() {
    mkdir -p /var/lib/systemd/linger
    : >"/var/lib/systemd/linger/$1"
}

# Under emulation, each of these adds to every boot, and the generators to every `systemctl daemon-reload`.
mask_the_needless() {
    mkdir -p /etc/systemd/system-generators
    for name in bless-boot cryptsetup debug getty gpt-auto hibernate-resume integritysetup rc-local run ssh \
        system-update tpm2 veritysetup; do
        ln -sf /dev/null "/etc/systemd/system-generators/systemd-$name-generator"
    done
    for unit in getty.target getty-static.service modprobe@.service systemd-binfmt.service \
        systemd-pstore.service sys-kernel-tracing.mount; do
        ln -sf /dev/null "/etc/systemd/system/$unit"
    done
}

# INTERFACE... Each gets an RDMA device, as if its card had one.
add_soft_roce() {
    unit=/etc/systemd/system/lab-roce.service wanted=/etc/systemd/system/sysinit.target.wants/lab-roce.service
    rm -f "$unit" "$wanted"
    [ $# -gt 0 ] || return 0
    printf '[Unit]\nDescription=Soft-RoCE\nDefaultDependencies=no\nBefore=sysinit.target\n\n' >"$unit"
    printf '[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=modprobe rdma_rxe\n' >>"$unit"
    number=0
    for interface; do
        echo "ExecStart=rdma link add rxe$number type rxe netdev $interface" >>"$unit"
        number=$((number + 1))
    done
    mkdir -p "${wanted%/*}"
    ln -s "$unit" "$wanted"
}

# SERIAL NAME
add_volume_group() {
    disk=/dev/$(grep -lx "$1" /sys/block/vd*/serial | cut -d/ -f4)
    if [ "$(blkid -p -o value -s TYPE "$disk")" = LVM2_member ]; then
        pvresize "$disk"
    else
        vgcreate "$2" "$disk"
    fi
}

