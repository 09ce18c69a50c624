"""Started by bench/replay-proof, with the binary, a folder and the seeds."""

from __future__ import annotations

import base64
import csv
import io
import signal
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

from measure import Failed, run, say
from proof_workload import JOBS, POLICIES, script

COLUMNS = "JobID,User,Account,Partition,Submit,Eligible,Start,End,Timelimit,State,NodeList,ReqTRES,AllocTRES"
MEBIBYTES = {"M": 1, "G": 1 << 10, "T": 1 << 20}


class Outcome(NamedTuple):
    wait: int
    cores: int
    memory_mib: int
    gpus: int


def record(beowright: Path, folder: Path, policy: str, seed: int, history: Path) -> None:
    """Puts the lab under a policy, runs the workload there, and saves what sacct says of it."""
    lab = folder / "lab"

    def on_controller(line: str) -> str:
        return run(beowright, "lab", "--dir", lab, "ssh", "gpu1", "--", line).decode()

    say(f"{policy}, seed {seed}: {JOBS} jobs on real Slurm")
    run(beowright, "lab", "--dir", lab, "up", "-f", folder / f"{policy}.toml")
    run(beowright, "apply", "--yes", "-f", lab / "cluster.toml")
    packed = base64.b64encode(script(seed).encode()).decode()
    ids = on_controller(f"echo {packed} | base64 -d | sudo -u alice bash").split()
    for _ in range(30):
        text = on_controller(f"sacct -aXP -j {','.join(ids)} -o {COLUMNS}")
        if text.count("|COMPLETED|") == JOBS:
            history.write_text(text)
            return
        time.sleep(2)
    raise Failed(f"not all jobs completed:\n{text}")


def recorded(history: Path) -> list[Outcome]:
    """Read here and not by Beowright, so that a fault in its reader cannot hide on both sides."""

    def second(text: str) -> int:
        return int(time.mktime(time.strptime(text, "%Y-%m-%dT%H:%M:%S")))

    outcomes = []
    for row in csv.DictReader(history.read_text().splitlines(), delimiter="|"):
        held = dict(item.split("=") for item in row["AllocTRES"].split(","))
        memory = round(float(held["mem"][:-1]) * MEBIBYTES[held["mem"][-1]])
        wait = second(row["Start"]) - second(row["Submit"])
        outcomes.append(Outcome(wait, int(held["cpu"]), memory, int(held.get("gres/gpu", 0))))
    return outcomes


def replayed(beowright: Path, history: Path, then: Path, now: Path) -> list[Outcome]:
    text = run(beowright, "jobs", "replay", history, "-f", then, "--policy", now, "--format", "csv")
    rows = [row for row in csv.DictReader(io.StringIO(text.decode())) if row["policy"] == str(now)]
    rows.sort(key=lambda row: int(row["job"]))
    return [
        Outcome(int(row["wait_seconds"]), int(row["cores"]), int(row["memory"]) >> 20, int(row["gpus"]))
        for row in rows
    ]


def compare(real: list[Outcome], ours: list[Outcome]) -> tuple[str, bool]:
    same = sum(left[1:] == right[1:] for left, right in zip(real, ours))
    real_wait, our_wait = (statistics.mean(job.wait for job in jobs) for jobs in (real, ours))
    error = our_wait / real_wait - 1
    cells = f"{same} of {len(real)} | {real_wait:.1f} s | {our_wait:.1f} s | {error:+.1%}"
    return cells, same == len(real) == len(ours) and abs(error) <= 0.1


def main(beowright: Path, folder: Path, seeds: list[int]) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    for policy, text in POLICIES.items():
        (folder / f"{policy}.toml").write_text(text)
    histories = {(seed, policy): folder / f"{policy}-{seed}.sacct" for seed in seeds for policy in POLICIES}
    missing = {key: history for key, history in histories.items() if not history.exists()}
    try:
        for (seed, policy), history in missing.items():
            record(beowright, folder, policy, seed, history)
    finally:
        if missing:
            run(beowright, "lab", "--dir", folder / "lab", "down")

    print("| Seed | Policy | History from | Same cores, memory and GPUs | Slurm's mean wait | Replay's | Error | Met |")
    print("|---|---|---|---|---|---|---|---|")
    all_met = True
    for (seed, policy), history in histories.items():
        for source in dict.fromkeys([policy, "exclusive"]):
            ours = replayed(beowright, histories[seed, source], folder / f"{source}.toml", folder / f"{policy}.toml")
            cells, met = compare(recorded(history), ours)
            verdict = "no goal" if source != policy else "yes" if met else "**no**"
            all_met &= met or source != policy
            print(f"| {seed} | {policy} | {source} | {cells} | {verdict} |")
    return all_met


if __name__ == "__main__":
    # An exit, unlike death by a signal, takes the lab down on its way.
    for ending in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(0 if main(Path(sys.argv[1]), Path(sys.argv[2]), [int(seed) for seed in sys.argv[3:]]) else 1)
    except Failed as failure:
        sys.exit(f"error: {failure}")
