# shellcheck shell=bash
# What a node of the test `rdma` has in place of a second socket, a fabric and NVIDIA's archive.

apt-get update -qq
apt-get install -qq --no-install-recommends ibsim-utils libumad2sim0 >/dev/null

cd /var/lib/madeup/sys/devices/system || exit
for socket in 0 1; do
    mount --bind {.,/sys/devices/system}/cpu/cpu$socket/topology/physical_package_id
    echo $((1 << socket)) >node/node$socket/cpumap
done
echo 0-1 >node/online
mount --bind node /sys/devices/system/node
mkdir -p "/lib/modules/$(uname -r)/build"

cat >/usr/local/bin/simulated <<'END'
#!/bin/sh
# ADAPTER PROGRAM...
export SIM_HOST=$1 IBSIM_SERVER_NAME=192.168.0.1
shift
cd /tmp && LD_PRELOAD=$(echo /usr/lib/*/umad2sim/libumad2sim.so) exec "$@"
END

cat >/usr/local/bin/opensm <<'END'
#!/bin/sh
exec simulated "$(printf H-%016x $(($4 - 1)))" /usr/sbin/opensm "$@"
END

cat >/usr/local/bin/pack-ofed <<'END'
#!/bin/bash -e
cd "$(mktemp -d)"
mkdir -p package/{DEBIAN,usr/bin} MLNX_OFED_LINUX/DEBS
printf '#!/bin/sh\necho "MLNX_OFED_LINUX-24.10-1.1.4.0:"\n' >package/usr/bin/ofed_info
chmod +x package/usr/bin/ofed_info
printf 'Package: mlnx-ofed-basic\nVersion: 24.10\nArchitecture: all\nMaintainer: none\nDescription: made up\n' >package/DEBIAN/control
cd MLNX_OFED_LINUX/DEBS
dpkg-deb --build ../../package basic.deb >/dev/null
{
    cat ../../package/DEBIAN/control
    printf 'Filename: ./basic.deb\nSize: %s\nSHA256: %s\n' "$(stat -c %s basic.deb)" "$(sha256sum <basic.deb | cut -c-64)"
} >Packages
echo "$1" >../distro
head -c 5M /dev/urandom >../filler
tar -czC ../.. MLNX_OFED_LINUX
END
chmod +x /usr/local/bin/*
