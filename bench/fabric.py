"""Times discovery and counter sweeps beside ibnetdiscover and ibqueryerrors, all under ibsim's preload library."""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Sequence

from measure import Failed, Times, race, run, say

WINDOW = "32"
SWEEPS = 5
# The name that ibqueryerrors prints, ours, and ours in its units.
COUNTERS = {
    "PortXmitData": ("xmit_bytes", 4),
    "PortRcvData": ("rcv_bytes", 4),
    "PortXmitPkts": ("xmit_packets", 1),
    "PortRcvPkts": ("rcv_packets", 1),
    "PortUnicastXmitPkts": ("unicast_xmit_packets", 1),
    "PortUnicastRcvPkts": ("unicast_rcv_packets", 1),
    "PortMulticastXmitPkts": ("multicast_xmit_packets", 1),
    "PortMulticastRcvPkts": ("multicast_rcv_packets", 1),
}
Values = dict[tuple[int, int], list[int]]


class Simulator:
    """The lab's fabric in the current folder. Its subnet managers are idle."""

    def __init__(self, beowright: str, hosts: int) -> None:
        self.name = json.loads(run(beowright, "lab", "up", "--json", "--fabric", f"fat-tree:{hosts}"))["sim"]
        library = next(Path("/usr/lib").glob("*/umad2sim/libumad2sim.so"))
        self.env = {"PATH": "/usr/sbin:/usr/bin", "LD_PRELOAD": str(library), "IBSIM_SOCKNAME": self.name}
        self.process = next(folder for folder in Path("/proc").glob("[0-9]*") if self.is_it(folder))

    def is_it(self, folder: Path) -> bool:
        try:
            return (folder / "comm").read_text() == "ibsim\n" and self.name.encode() in (folder / "environ").read_bytes()
        except OSError:
            return False

    def replies(self) -> int:
        """It answers each MAD with one write, whoever asks."""
        return int((self.process / "io").read_text().split("syscw:")[1].split()[0])

    def cpu_seconds(self) -> float:
        return int((self.process / "schedstat").read_text().split()[0]) / 1e9

    def run(self, words: Sequence[str], output: str = os.devnull) -> None:
        with open(output, "wb") as file:
            done = subprocess.run(words, env=self.env, stdout=file, stderr=subprocess.PIPE, check=False)
        if done.returncode != 0:
            raise Failed(f"{words} exited with {done.returncode}:\n{done.stderr.decode(errors='replace')}")

    def mads(self, words: Sequence[str], output: str) -> int:
        before = self.replies()
        self.run(words, output)
        return self.replies() - before


def our_values(path: str) -> Values:
    ports = json.loads(Path(path).read_text())["ports"]
    return {
        (int(port["guid"], 16), port["port"]): [port["counters"][name] // unit for name, unit in COUNTERS.values()]
        for port in ports
    }


def their_values(path: str) -> Values:
    values: Values = {}
    node = 0
    for line in Path(path).read_text().splitlines():
        if heading := re.match(r"Data Counters for (0x\w+)", line):
            node = int(heading[1], 16)
        elif port := re.match(r"\s+GUID \w+ port ([1-9]\d*):", line):
            found = dict(re.findall(r"\[(\w+) == (\d+)", line))
            values[node, int(port[1])] = [int(found[name]) for name in COUNTERS]
    return values


def compare_values(simulator: Simulator, ours: Sequence[str], theirs: Sequence[str]) -> int:
    """Every request adds to the counters, so theirs must lie between two readings of ours. Returns the ports."""
    runs = [([*ours, "--json"], "before"), (theirs, "theirs"), ([*ours, "--json"], "after")]
    for words, output in runs:
        simulator.run(words, output)
    before, middle, after = our_values("before"), their_values("theirs"), our_values("after")
    if before.keys() != middle.keys():
        raise Failed(f"we read {len(before)} ports, and ibqueryerrors {len(middle)}")
    for port, values in middle.items():
        if not all(low <= value <= high for low, value, high in zip(before[port], values, after[port])):
            raise Failed(f"port {port}: ibqueryerrors has {values}, and we have {before[port]}, then {after[port]}")
    return len(middle)


def repeated_sweeps(simulator: Simulator, counters: Sequence[str]) -> tuple[Times, Times, int]:
    """Each later sweep's time, from the end of one to the end of the next; the simulator's CPU time; its MADs."""
    words = [*counters, "--interval", "0", "--count", str(SWEEPS), "--errors", "--stats"]
    marks: list[tuple[float, float]] = []
    mads = 0
    with subprocess.Popen(words, env=simulator.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
        for line in child.stderr or []:
            if line.startswith(b"counters: "):
                marks.append((time.perf_counter(), simulator.cpu_seconds()))
                mads = int(line.split()[1])
    if child.returncode != 0 or len(marks) != SWEEPS + 1:
        raise Failed(f"{words} exited with {child.returncode} after {len(marks)} sweeps")
    wall, cpu = (Times([later[side] - earlier[side] for earlier, later in zip(marks, marks[1:])]) for side in (0, 1))
    return wall, cpu, mads


def peak_megabytes(simulator: Simulator, words: Sequence[str]) -> float:
    simulator.run(["/usr/bin/time", "-f", "%M", "-o", "memory", *words])
    return int(Path("memory").read_text()) * 1024 / 1e6


def measure(beowright: str, hosts: int) -> list[list[str]]:
    say(f"Starting a fat tree of {hosts} hosts")
    simulator = Simulator(beowright, hosts)
    discover = [beowright, "fabric", "discover", "--format", "ibnetdiscover"]
    counters = [beowright, "fabric", "counters"]
    query = ["ibqueryerrors", "--counters"]
    commands = [discover, ["ibnetdiscover"], ["ibnetdiscover", "-o", WINDOW], counters, query]

    say("Comparing results")
    mads = [simulator.mads(words, f"output{at}") for at, words in enumerate(commands)]
    run(beowright, "fabric", "diff", "output0", "output1")
    say(f"The topologies agree, and so do the counters of {compare_values(simulator, counters, query)} ports")

    say("Timing")
    rounds = 15 if hosts < 1000 else 7 if hosts < 5000 else 3
    times = race(rounds, [lambda words=words: simulator.run(words) for words in commands])
    rows = []
    for what, ours, theirs, goal in [("Discovery", 0, 1, 1.5), ("Discovery", 0, 2, None), ("Counters", 3, 4, 2)]:
        ratio = times[theirs].median / times[ours].median
        rows.append(
            [
                what,
                f"{times[ours]}, {mads[ours]:,} MADs",
                f"`{' '.join(commands[theirs])}`: {times[theirs]}, {mads[theirs]:,} MADs",
                f"{ratio:.2f} times as fast",
                *([f"at least {goal}", verdict(ratio >= goal)] if goal else ["", ""]),
            ]
        )
    wall, cpu, sent = repeated_sweeps(simulator, counters)
    ratio = wall.median / cpu.median
    compared = [f"ibsim's CPU time: {cpu}", f"{ratio:.2f} times as long", "at most 1.3", verdict(ratio <= 1.3)]
    rows.append(["Repeated sweep", f"{wall}, {sent:,} MADs", *compared])
    others = [[*counters, "--json"], [*counters, "--interval", "0", "--count", "2"], [beowright, "fabric", "check"]]
    peak = max(peak_megabytes(simulator, words) for words in [discover, counters, *others])
    rows.append(["Peak memory", f"{peak:.0f} MB", "", "", "under 100 MB", verdict(peak < 100)])
    return [[f"{hosts:,}", *row] for row in rows]


def verdict(met: bool) -> str:
    return "yes" if met else "**no**"


def main(beowright: str, sizes: Sequence[str]) -> None:
    # An exit, unlike death by a signal, takes the simulator down on its way.
    for ending in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    print("| Hosts | Measurement | Beowright | Compared with | Result | Goal | Met |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            for size in sizes:
                for row in measure(beowright, int(size)):
                    print(f"| {' | '.join(row)} |", flush=True)
        except Failed as failure:
            sys.exit(f"error: {failure}")
        finally:
            run(beowright, "lab", "down")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
