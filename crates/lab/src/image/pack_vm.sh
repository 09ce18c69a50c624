# Turns the system in FOLDER/root into FOLDER/kernel, FOLDER/initrd and FOLDER/disk.
set -eu
cd "$1"
version=$(ls root/lib/modules)

# QEMU can enter an unpacked kernel directly, which saves seconds of emulation at each boot.
unpack_kernel() {
    grep -qx CONFIG_PVH=y "root/boot/config-$version" || return 1
    packed=root/boot/vmlinuz-$version
    start=$((($(od -An -tu1 -j497 -N1 "$packed") + 1) * 512 + $(od -An -tu4 -j584 -N4 "$packed")))
    tail -c "+$((start + 1))" "$packed" | head -c "$(($(od -An -tu4 -j588 -N4 "$packed") - 4))" >payload
    chroot root xz -dc <payload >kernel || chroot root zstd -dc <payload >kernel
}
unpack_kernel || cp "root/boot/vmlinuz-$version" kernel

# The initrd only loads drivers. The rest of the boot comes from the node's keeper.
early=root/tmp/initrd
mkdir -p "$early/bin" "$early/dev" "$early/proc" "$early/sys" "$early/root" "$early/modules"
cp root/bin/busybox "$early/bin/"
chroot root modprobe --set-version "$version" --show-depends --all \
    qemu_fw_cfg virtio_pci virtio_rng virtio_blk virtio_net crc32c_generic ext4 >drivers
sed -n 's/^insmod \([^ ]*\).*/\1/p' drivers | while read -r module; do
    name=$(basename "${module%.ko*}")
    [ ! -e "$early/modules/$name" ] || continue
    case $module in
        *.xz) chroot root xz -dc "$module" ;;
        *.zst) chroot root zstd -dc "$module" ;;
        *) chroot root cat "$module" ;;
    esac >"$early/modules/$name"
    echo "$name" >>"$early/modules/order"
done
cat >"$early/init" <<'INIT'
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
while read -r name; do insmod "/modules/$name"; done </modules/order
cat /sys/firmware/qemu_fw_cfg/by_name/opt/beowright/boot/raw >/boot.sh && exec sh -eu /boot.sh
poweroff -f
INIT
chmod +x "$early/init"
chroot root sh -c 'cd /tmp/initrd && find . | busybox cpio -o -H newc' >initrd
rm -r "$early"

# A power cut must find dpkg as careful as it is on a real machine.
rm -f root/etc/dpkg/dpkg.cfg.d/99mmdebstrap
echo update_initramfs=no >root/etc/initramfs-tools/update-initramfs.conf
echo '/dev/vda / ext4 defaults 0 0' >root/etc/fstab
chroot root systemctl mask apt-daily.timer apt-daily-upgrade.timer e2scrub_all.timer e2scrub_reap.service \
    fstrim.timer lvm2-monitor.service
chroot root apt-cache gencaches

truncate -s 32G disk
mke2fs -q -t ext4 -E lazy_itable_init=0,lazy_journal_init=1 -d root disk
rm -rf --one-file-system root payload drivers
