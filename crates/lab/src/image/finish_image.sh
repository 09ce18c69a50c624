set -eu
cd "$1"

# Each node gets its own identity, and learns nothing of the host's.
rm -f etc/ssh/ssh_host_* etc/hostname var/lib/dbus/machine-id etc/resolv.conf
: >etc/resolv.conf
echo LANG=C.UTF-8 >etc/default/locale

# Package descriptions would only slow every `apt-get update`.
echo 'Acquire::Languages "none";' >etc/apt/apt.conf.d/50lab-languages

# nspawn mounts the node's own part of each v1 controller read-only, and Slurm must write there.
cat >etc/systemd/system/lab-cgroups.service <<'EOF'
[Unit]
Description=Make the cgroup v1 controllers writable
DefaultDependencies=no
Before=sysinit.target
ConditionPathExists=!/sys/fs/cgroup/cgroup.controllers

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -ec 'for path in $$(findmnt -rn -t cgroup -O ro -o TARGET); do mount -o remount,bind,rw $$path; done'

[Install]
WantedBy=sysinit.target
EOF
chroot . systemctl enable lab-cgroups.service systemd-networkd.service

# Without udev it can wait for ever, and hold up the boot.
chroot . systemctl mask systemd-networkd-wait-online.service
