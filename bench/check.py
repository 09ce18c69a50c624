"""`check` beside `run -- true`, and the health check beside NHC. Started by bench/check."""

from __future__ import annotations

import base64
import signal
import sys
import tempfile
from pathlib import Path

from main import machine, table
from measure import Failed, Row, Times, race, run, say

ROUNDS = 20
NODE = "ignis"
HEALTH = "/etc/beowright/health-check"
FOLDERS = ["/", "/tmp", "/run", "/dev/shm", "/var/log", "/var/lib/slurm/slurmd", "/srv/shared"]

# Both peers look at what our node-local rules do.
NHC_CONF = "\n".join(
    f"* || {line}"
    for line in [
        *(f"check_fs_{what} {mount} 1k" for mount in ("/", "/tmp", "/run", "/dev/shm") for what in ("free", "ifree")),
        "check_fs_mount_rw -f /srv/shared",
        "check_fs_free /srv/shared 1k",
        "check_file_test -d -w /var/lib/slurm/slurmd /var/log/slurm /tmp",
        "check_ps_service -u root slurmd",
        "check_ps_service -u munge -d munged munge",
        "check_hw_physmem 1m 1024tb",
        "check_hw_eth eno1",
        "check_cmd_output -m /192.168/ getent ahostsv4 ignis",
    ]
)
SCRIPT = f"""set -e
for folder in {" ".join(FOLDERS)}; do
    [ "$(timeout 5 df --output=avail "$folder" | tail -1)" -gt 64 ]
    [ "$(timeout 5 df --output=iavail "$folder" | tail -1)" -gt 0 ]
done
for folder in /tmp /var/lib/slurm/slurmd /var/log/slurm; do rm "$(mktemp -p "$folder")"; done
mountpoint -q /srv/shared
pgrep -x munged
grep 'locked memory' "/proc/$(pgrep -x slurmd)/limits"
getent ahostsv4 "$(hostname)" | grep -v ^127
ip -br address | grep UP
slurmd -C
"""
TIMER = """for round in $(seq 0 %d); do for line in "$1" "$2"; do
    start=$EPOCHREALTIME; $line >/dev/null || exit; echo "$start $EPOCHREALTIME"
done; done"""


class Lab:
    def __init__(self, beowright: Path, folder: Path) -> None:
        self.beowright = beowright
        self.folder = folder

    def ours(self, *words: str) -> bytes:
        return run(self.beowright, "-f", self.folder / "cluster.toml", *words)

    def root(self, script: str, *arguments: str) -> bytes:
        shell = ["sudo", "bash", "-c", script, "-", *arguments]
        return run(self.beowright, "lab", "ssh", "--dir", self.folder, NODE, "--", *shell)

    def put(self, path: str, content: bytes) -> None:
        self.root('base64 -d <<<"$2" >"$1"', path, base64.b64encode(content).decode())


def whole_check(lab: Lab) -> Row:
    say("Timing check")
    ours, other = race(ROUNDS, [lambda: lab.ours("check"), lambda: lab.ours("run", "--", "true")])
    ratio = ours.median / other.median
    return Row("`check`, 3 nodes", str(ours), f"`run -- true`: {other}", f"{ratio:.1f} times as long", "at most 5", ratio <= 5)


def local_peer(lab: Lab, nhc: str) -> tuple[str, str]:
    """Its name, and the line that runs it."""
    if not nhc:
        lab.put("/root/health.sh", SCRIPT.encode())
        return "A shell script", "bash /root/health.sh"
    lab.put("/root/nhc.tgz", run("tar", "-czC", nhc, "nhc", "scripts"))
    lab.root("mkdir -p /etc/nhc; tar -xf /root/nhc.tgz -C /etc/nhc")
    lab.put("/etc/nhc/nhc.conf", NHC_CONF.encode() + b"\n")
    return "NHC", "bash /etc/nhc/nhc -n nhc -l - NHC_RM=slurm MARK_OFFLINE=0"


def local_check(lab: Lab, nhc: str) -> Row:
    say("Timing the health check")
    name, line = local_peer(lab, nhc)
    stamps = [row.split() for row in lab.root(TIMER % ROUNDS, HEALTH, line).decode().splitlines()]
    # The first round of each is not timed.
    seconds = [float(end) - float(start) for start, end in stamps[2:]]
    ours, other = Times(seconds[0::2]), Times(seconds[1::2])
    share = ours.median / other.median
    return Row("The health check", str(ours), f"{name}: {other}", f"{share:.1%} of its time", "under 10%", share < 0.1)


def main(beowright: Path, nhc: str) -> None:
    # An exit, unlike death by a signal, takes the lab down on its way.
    for ending in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="beowright-bench.", dir="/tmp") as work:
        lab, file = Lab(beowright, Path(work) / "lab"), Path(__file__).parent.parent / "examples/minimal.toml"
        try:
            run(beowright, "-f", file, "lab", "up", "--preinstall", "--dir", lab.folder)
            lab.ours("apply", "--yes")
            print(f"{table([whole_check(lab), local_check(lab, nhc)])}\n\n- Machine: {machine()}")
        finally:
            run(beowright, "lab", "down", "--dir", lab.folder)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), sys.argv[2])
    except Failed as failure:
        sys.exit(f"error: {failure}")
