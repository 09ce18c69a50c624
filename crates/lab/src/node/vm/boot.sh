# The steps of every boot, for the initrd's shell; boot.rs appends the calls.

trap 'echo "beowright-lab: the boot failed"; sync; poweroff -f' EXIT
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

mount_root() {
    mount -t ext4 -o noinit_itable /dev/vda /root
    for folder in dev proc sys; do mount -o move "/$folder" "/root/$folder"; done
    # This shell finds its own commands through /proc.
    mount -t proc proc /proc
}

# MAC=NAME... In two rounds, because a wanted name may be one that the kernel gave to another card.
name_interfaces() {
    for card in /root/sys/class/net/eth*; do
        ip link set "${card##*/}" name "_${card##*/}"
    done
    for card in /root/sys/class/net/_eth*; do
        read -r address <"$card/address"
        for pair; do
            [ "${pair%=*}" != "$address" ] || ip link set "${card##*/}" name "${pair#*=}"
        done
    done
}

# TAG MOUNT_POINT
mount_share() {
    # shellcheck disable=SC2016 # The inner shell expands them.
    chroot /root /bin/sh -euc 'modprobe -a 9pnet_virtio 9p; mkdir -p "$2"
        mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,cache=mmap "$1" "$2"' mount "$@"
}

# DIGEST SCRIPT. The record is on the node's disk, so that a power cut cannot part it from the work.
install_once() {
    record=/root/var/lib/lab-installed
    [ ! -e "$record" ] || [ "$(cat "$record")" != "$1" ] || return 0
    chroot /root /bin/sh -euc "$2"
    sync
    echo "$1" >"$record"
    sync
}

start_system() {
    exec switch_root /root /sbin/init
}

