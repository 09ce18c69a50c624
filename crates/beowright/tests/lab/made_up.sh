#!/bin/sh -e
# Lays the made-up tree over the kernel's.

[ ! -L /sys/class/infiniband ] || umount /sys/class /sys/bus /sys/module /proc/driver
[ -d /sys/module ] || { mount -o remount,rw /sys && mkdir /sys/module; }
cd /var/lib/madeup
rm -rf class bus
mkdir -p class bus/pci proc/driver
cp -a /sys/class/net class
for made_up in sys/class/net/ib*; do
    real=/sys/devices/virtual/net/${made_up##*/}
    [ -d "$real" ] || continue
    for file in "$real"/*; do
        [ -e "$made_up/${file##*/}" ] || ln -s "$file" "$made_up"
    done
    ln -sf "$real/mtu" "$made_up"
    ln -sfn "$PWD/$made_up" class/net/
done
ln -s "$PWD/sys/class/infiniband" class
ln -s "$PWD/sys/bus/pci/devices" bus/pci
mount --bind sys/module /sys/module
mount --bind class /sys/class
mount --bind bus /sys/bus
mount --bind proc/driver /proc/driver
for hook in /usr/local/bin/madeup-*; do
    [ ! -x "$hook" ] || "$hook"
done
