set -eu

hand_over() {
    if [ -f "$1" ]; then
        install -m 400 -o beowright-monitor "$1" "/run/beowright-monitor/$2"
    else
        echo "error: the $2 $1 is missing; write it, then restart this service" >&2
    fi
}

# Only root can change a build. This one may now be run by others too.
read -r _ program _ <@LAUNCHER@
chmod -R a+rX "${program%/*}"
hand_over @LAUNCHER@ launcher

# udev's rule serves the adapters that appear from now on.
for device in /dev/infiniband/umad*; do
    [ ! -c "$device" ] || { chgrp beowright-monitor "$device" && chmod g+rw "$device"; }
done
