"""A first `apply` beside the bare installation of the same packages, each on a fresh lab."""

from __future__ import annotations

import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Callable

import cluster_file
from measure import Failed, Row, Times, run, say

NODES = 3
ROUNDS = 3
MOST_RATIO = 1.3
INSTALL = (
    "sudo apt-get -qq update && sudo DEBIAN_FRONTEND=noninteractive "
    "apt-get -qq --no-install-recommends -oDpkg::Use-Pty=false install"
)


def rows(beowright: Path) -> list[Row]:
    with tempfile.TemporaryDirectory(prefix="beowright-bench.", dir="/tmp") as folder:
        file, lab = Path(folder, "cluster.toml"), Path(folder, "lab")
        file.write_text(cluster_file.text(NODES))
        on_lab = (beowright, "-f", lab / "cluster.toml")
        packages: dict[str, str] = {}

        def on_fresh_nodes(work: Callable[[], object]) -> float:
            run(beowright, "-f", file, "lab", "up", "--dir", lab)
            try:
                start = time.perf_counter()
                work()
                return time.perf_counter() - start
            finally:
                run(beowright, "lab", "down", "--dir", lab)

        def apply() -> None:
            changes = json.loads(run(*on_lab, "apply", "--yes", "--json"))["changes"]
            packages.update((made["node"], made["diff"].lstrip("+")) for made in changes if made["resource"] == "packages")

        def install() -> None:
            logins = [
                subprocess.Popen(
                    ["ssh", "-F", str(lab / "ssh_config"), node, f"{INSTALL} {names}"],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
                for node, names in packages.items()
            ]
            if [login.wait() for login in logins] != [0] * NODES:
                raise Failed("apt-get failed on a node")

        say(f"Timing a first `apply` and apt-get on {NODES} fresh nodes")
        # This one fills the download cache, and tells which packages each node gets.
        on_fresh_nodes(apply)
        ours, theirs = Times([]), Times([])
        for number in range(ROUNDS):
            for times, work in [(theirs, install), (ours, apply)][:: -1 if number % 2 else 1]:
                times.seconds.append(on_fresh_nodes(work))
    ratio = ours.median / theirs.median
    result = f"{ratio:.2f} times as long"
    return [Row(f"First `apply`, {NODES} nodes", str(ours), f"apt-get: {theirs}", result, f"at most {MOST_RATIO}", ratio <= MOST_RATIO)]
