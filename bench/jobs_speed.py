"""Started by bench/jobs, with the binary, a folder and what to measure."""

from __future__ import annotations

import datetime
import itertools
import json
import math
import sys
from functools import partial
from pathlib import Path
from typing import Callable

import duckdb
import polars
from jobs_inputs import NODES, kept, sacct_rows, slurm_conf, workload
from jobs_peers import Days, with_duckdb, with_polars
from main import machine, table
from measure import Failed, Row, race, run, say

LOADS = {"90% load": 0.9, "150% load": 1.5}
# In jobs a second.
GOALS = {"easy": 1_000_000, "slurm": 50_000}


def our_days(output: bytes) -> Days:
    days = {}
    for day in json.loads(output)["groups"]:
        number = (datetime.date.fromisoformat(day["key"]) - datetime.date(1970, 1, 1)).days
        waits = (day["wait_seconds"][name] or 0 for name in ("total", "median", "p95"))
        days[str(number)] = (day["jobs"], *waits, day["core_hours"], day["gpu_hours"])
    return days


def report_rows(beowright: Path, folder: Path) -> list[Row]:
    history = kept(folder / "sacct.txt", sacct_rows(1_000_000))
    command: list[str | Path] = [beowright, "jobs", "report", history, "--by", "day", "--json"]
    days = our_days(run("time", "-f", "%M", "-o", folder / "memory", *command))
    for peer in with_polars, with_duckdb:
        theirs = peer(history)
        pairs = (pair for day in days for pair in zip(days[day], theirs[day]))
        if theirs.keys() != days.keys() or not all(math.isclose(*pair, rel_tol=1e-6) for pair in pairs):
            raise Failed(f"{peer.__name__} gives other sums")
    ours, *peers = race(5, [partial(run, *command), partial(with_polars, history), partial(with_duckdb, history)])
    megabytes = int((folder / "memory").read_text()) * 1024 / 1e6
    what, rows = "Daily report, 1,000,000 rows", []
    for name, times in zip(["Polars", "DuckDB"], peers):
        factor = times.median / ours.median
        rows.append(Row(what, str(ours), f"{name}: {times}", f"{factor:.2f} times as fast", "at least 1.5", factor >= 1.5))
    return [*rows, Row(f"{what}, peak memory", f"{megabytes:.0f} MB", "", "", "under 200 MB", megabytes < 200)]


def replay_rows(kinds: list[str], beowright: Path, folder: Path) -> list[Row]:
    machines: dict[str, list[str | Path]] = {
        "flat": ["--cores", str(NODES)],
        "exclusive": ["--policy", kept(folder / "exclusive.conf", slurm_conf("EXCLUSIVE"))],
        "shared": ["--policy", kept(folder / "shared.conf", slurm_conf("NO"))],
    }
    rows = []
    for (scheduler, goal), kind, (name, load) in itertools.product(GOALS.items(), kinds, LOADS.items()):
        count = 1_000_000 if (scheduler, kind) == ("easy", "flat") else 100_000
        what, shares = f"`{scheduler}`, {kind}, {name}, {count:,} jobs", kind == "shared"
        files = [kept(folder / f"{n}-{load}-{shares}.txt", workload(n, load, shares)) for n in (count, count // 10)]
        replay = partial(run, beowright, "jobs", "replay", "--scheduler", scheduler, *machines[kind])
        large, small = race(3, [partial(replay, file) for file in files])
        speed, growth = count / large.median, large.median / small.median
        result = f"{speed:,.0f} a second; {growth:.1f} times as long"
        rows.append(Row(what, str(large), f"a tenth: {small}", result, f"{goal:,}; 12", speed >= goal and growth <= 12))
        say(f"{what}: {large}; {small}; {result}")
    return rows


if __name__ == "__main__":
    try:
        parts: dict[str, Callable[[Path, Path], list[Row]]] = {
            "report": report_rows,
            "flat": partial(replay_rows, ["flat"]),
            "nodes": partial(replay_rows, ["exclusive", "shared"]),
        }
        print(table([row for part in sys.argv[3:] for row in parts[part](Path(sys.argv[1]), Path(sys.argv[2]))]))
        print(f"\n- Machine: {machine()}\n- Versions: Polars {polars.__version__}, DuckDB {duckdb.__version__}")
    except Failed as failure:
        sys.exit(f"error: {failure}")
