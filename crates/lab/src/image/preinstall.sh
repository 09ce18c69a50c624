set -eu
cd "$1"
unset APT_CONFIG

# Emulation makes dpkg slow, so a VM has the libraries of these already, and only their own packages are to come.
later='slurmctld slurmd slurmdbd slurm-client munge chrony nfs-kernel-server dnsmasq-base mariadb-server gnuplot-nox'
# shellcheck disable=SC2086 # A list of words.
needed=$(chroot . apt-get --simulate --no-install-recommends install $later)
libraries=$(echo "$needed" | cut -d' ' -f1,2 | sed -n 's/^Inst //p' |
    grep -E '^(lib|perl|python3|font|gawk$|gnuplot-data$|ucf$)' | grep -v slurm)
# shellcheck disable=SC2086 # A list of words.
chroot . apt-get --yes --no-install-recommends install $libraries
