"""`bench net` beside iperf3, on the same pair of nodes. Started by bench/net, with the binary."""

from __future__ import annotations

import json
import signal
import statistics
import sys
import tempfile
from pathlib import Path

import cluster_file
from main import machine, table
from measure import Failed, Row, run, say

ROUNDS = 5
SECONDS = "1"
GOAL = 0.95
SHAPES = {"unshaped": None, "shaped to 1 Gbit/s": "rate 1gbit burst 256k latency 20ms"}


class Pair:
    def __init__(self, beowright: Path, folder: Path) -> None:
        self.beowright = beowright
        self.folder = folder

    def root(self, node: str, line: str) -> bytes:
        return run(self.beowright, "lab", "ssh", "--dir", self.folder, node, "--", "sudo", "sh", "-c", line)

    def ours(self) -> float:
        """Bits a second, the mean of both directions. A shaped link is a finding, so the status is 1 then."""
        line = '"$@"; [ $? -le 1 ]'
        words = [self.beowright, "-f", self.folder / "cluster.toml", "bench", "net", "--json", "--seconds", SECONDS]
        flows = json.loads(run("sh", "-c", line, "sh", *words))["pairs"]
        return float(statistics.mean(flow["bandwidth"] for flow in flows) * 8)

    def iperf3(self) -> float:
        line = f"iperf3 --client 10.77.1.1 --time {SECONDS} --json"
        reports = [json.loads(self.root("node1", f"{line} {way}")) for way in ("", "--reverse")]
        return float(statistics.mean(report["end"]["sum_received"]["bits_per_second"] for report in reports))

    def race(self, name: str) -> Row:
        say(f"Measuring a link that is {name}")
        rates: dict[str, list[float]] = {"ours": [], "iperf3": []}
        for number in range(ROUNDS):
            for who in sorted(rates, reverse=number % 2 == 1):
                rates[who].append(self.ours() if who == "ours" else self.iperf3())
        share = statistics.median(rates["ours"]) / statistics.median(rates["iperf3"])
        ours, theirs = words(rates["ours"]), words(rates["iperf3"])
        goal = f"at least {GOAL:.0%}"
        return Row(f"`bench net`, {name}", ours, f"iperf3: {theirs}", f"{share:.0%}", goal, share >= GOAL)


def words(rates: list[float]) -> str:
    middle, low, high = (f"{rate / 1e9:.3g}" for rate in (statistics.median(rates), min(rates), max(rates)))
    return f"{middle} Gbit/s ({low}–{high})"


def measure(pair: Pair) -> str:
    for node in cluster_file.names(2):
        pair.root(node, "apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y iperf3")
    pair.root("node2", "iperf3 --server --daemon")
    rows = []
    for name, shape in SHAPES.items():
        for node in cluster_file.names(2) if shape else []:
            pair.root(node, f"tc qdisc replace dev eno1 root tbf {shape}")
        rows.append(pair.race(name))
    version = pair.root("node1", "iperf3 --version").decode().splitlines()[0]
    return f"{table(rows)}\n\n- Machine: {machine()}\n- Version: {version}"


def main(beowright: Path) -> None:
    # An exit, unlike death by a signal, takes the lab down on its way.
    for ending in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="beowright-bench.", dir="/tmp") as work:
        file, folder = Path(work) / "cluster.toml", Path(work) / "lab"
        file.write_text(cluster_file.text(2))
        try:
            run(beowright, "-f", file, "lab", "up", "--dir", folder)
            print(measure(Pair(beowright, folder)))
        finally:
            run(beowright, "lab", "down", "--dir", folder)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except Failed as failure:
        sys.exit(f"error: {failure}")
