"""Beowright beside Ansible, clush and pdsh on one lab. Every tool connects through the lab's ssh_config."""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import cluster_file
from cluster_file import CONTROLLER
from measure import Failed, Row, race, run, say

HERE = Path(__file__).parent
FANOUT = "64"
APPLY_ROUNDS = 3
RUN_ROUNDS = 30
LEAST_SPEEDUP = 20


def rows(beowright: Path, sizes: list[int]) -> list[Row]:
    found: list[Row] = []
    # Not in TMPDIR: the path must be short enough for a socket, and hold no space for pdsh to split at.
    with tempfile.TemporaryDirectory(prefix="beowright-bench.", dir="/tmp") as folder:
        lab = Lab(beowright, Path(folder))
        try:
            for size in sorted(set(sizes)):
                lab.grow_to(size)
                found += [*lab.race_run(), lab.race_apply()]
        finally:
            say("Taking the lab down")
            lab.hang_up_ansible()
            run(beowright, "lab", "down", "--dir", lab.dir)
    return found


def versions() -> list[str]:
    packages = run("dpkg-query", "-W", "-f", "${Package} ${Version}\n").decode().splitlines()
    wanted = {"ansible", "ansible-core", "clustershell", "openssh-client", "pdsh"}
    return [line for line in packages if line.split()[0] in wanted and len(line.split()) > 1]


class Lab:
    def __init__(self, beowright: Path, work: Path) -> None:
        self.program = beowright
        self.work = work
        self.dir = work / "lab"
        self.ssh_config = self.dir / "ssh_config"
        self.sockets = work / "sockets"
        self.nodes: list[str] = []

    def beowright(self, *words: str | Path, fanout: str = FANOUT) -> bytes:
        return run(self.program, "-f", self.dir / "cluster.toml", "--fanout", fanout, *words)

    def grow_to(self, size: int) -> None:
        say(f"Building a cluster of {size} nodes")
        self.nodes = cluster_file.names(size)
        file = self.work / "cluster.toml"
        file.write_text(cluster_file.text(size))
        run(self.program, "-f", file, "lab", "up", "--dir", self.dir)
        # The nodes share this machine's cores, and all unpack a compiler now.
        self.beowright("apply", "--yes", "--timeout", "120", fanout=str(2 * (os.cpu_count() or 1)))

    def race_run(self) -> list[Row]:
        say(f"Timing `run -- true`, clush and pdsh on {len(self.nodes)} nodes")
        options = f"-F {self.ssh_config} -oBatchMode=yes"
        spread = ("-S", "-f", FANOUT, "-w", ",".join(self.nodes))
        for_pdsh = {**os.environ, "PDSH_SSH_ARGS": f"{options} -a -x %h"}
        ours, clush, pdsh = race(
            RUN_ROUNDS,
            [
                lambda: self.beowright("run", "--", "true"),
                lambda: run("clush", *spread, "-R", "ssh", "--nostdin", "-b", f"--options={options}", "true"),
                lambda: run("pdsh", *spread, "-R", "ssh", "true", env=for_pdsh),
            ],
        )
        return [
            Row(
                f"`run -- true`, {len(self.nodes)} nodes",
                str(ours),
                f"{name}: {theirs}",
                f"{theirs.median / ours.median:.2f} times as fast",
                "at least 1",
                ours.median <= theirs.median,
            )
            for name, theirs in (("clush", clush), ("pdsh", pdsh))
        ]

    def race_apply(self) -> Row:
        say(f"Timing a no-op `apply` and Ansible on {len(self.nodes)} nodes")
        self.prepare_ansible()
        ours, theirs = race(APPLY_ROUNDS, [self.idle_apply, self.idle_playbook])
        self.hang_up_ansible()
        self.beowright("plan", "--check")
        speedup = theirs.median / ours.median
        return Row(
            f"No-op `apply`, {len(self.nodes)} nodes",
            str(ours),
            f"Ansible: {theirs}",
            f"{speedup:.1f} times as fast",
            f"at least {LEAST_SPEEDUP}",
            speedup >= LEAST_SPEEDUP,
        )

    def idle_apply(self) -> None:
        changes = json.loads(self.beowright("apply", "--yes", "--json"))["changes"]
        if changes:
            raise Failed(f"`apply` was no no-op: {changes}")

    def prepare_ansible(self) -> None:
        rendered = self.work / "rendered"
        self.beowright("render", rendered)
        playbook = (HERE / "playbook.yml").read_text()
        for path in rendered.glob("*/**/*"):
            if not path.is_dir() and path.name not in playbook:
                say(f"Warning: `apply` manages {path.relative_to(rendered)}, and bench/playbook.yml does not")
        # `render` leaves the key out. The work folder is root's alone.
        key = run("ssh", "-F", self.ssh_config, CONTROLLER, "sudo cat /etc/munge/munge.key")
        (self.work / "munge.key").write_bytes(key)
        (self.work / "inventory").write_text("\n".join(["[controller]", CONTROLLER, "[compute]", *self.nodes, ""]))

    def idle_playbook(self) -> None:
        env = {
            **os.environ,
            "LC_ALL": "C.UTF-8",
            "ANSIBLE_CONFIG": str(HERE / "ansible.cfg"),
            "ANSIBLE_HOME": str(self.work / "ansible"),
            "ANSIBLE_SSH_CONTROL_PATH_DIR": str(self.sockets),
        }
        output = run(
            "ansible-playbook",
            f"--inventory={self.work / 'inventory'}",
            f"--forks={FANOUT}",
            f"--ssh-common-args=-F {self.ssh_config}",
            f"--extra-vars={json.dumps({'work': str(self.work)})}",
            HERE / "playbook.yml",
            env=env,
        ).decode()
        if re.findall(r"ok=\d+ +changed=(\d+)", output) != ["0"] * len(self.nodes):
            raise Failed(f"bench/playbook.yml no longer describes what `apply` made:\n{output}")

    def hang_up_ansible(self) -> None:
        """Its connections would outlive it by a minute."""
        for socket in self.sockets.glob("*"):
            leave = ["ssh", "-F", str(self.ssh_config), "-S", str(socket), "-O", "exit", CONTROLLER]
            subprocess.run(leave, capture_output=True, check=False)
