"""Seeded histories for bench/jobs."""

from __future__ import annotations

import random
import time
from pathlib import Path
from typing import Iterator

ORIGIN = 1_704_067_200
NODES = 1000
CORES = 32
WIDTHS = [1, 2, 4, 8, 16, 64], [55, 15, 12, 10, 6, 2]
SMALL_CORES = [1, 4, 8, 16, 32]


def kept(path: Path, lines: Iterator[str]) -> Path:
    if not path.exists():
        unfinished = path.with_suffix(".part")
        with unfinished.open("w") as file:
            file.writelines(lines)
        unfinished.rename(path)
    return path


def sacct_rows(count: int) -> Iterator[str]:
    """A year of jobs, of which one in fifty never started."""
    chance = random.Random(1)

    def clock(second: int) -> str:
        return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))

    yield "JobID|JobName|User|Account|Partition|Submit|Start|End|Timelimit|State|AllocCPUS|AllocTRES\n"
    for number in range(count):
        submit = ORIGIN + number * 365 * 86_400 // count
        start = submit + int(chance.expovariate(1 / 3000))
        end = start + 1 + int(chance.expovariate(1 / 9000))
        user, cores, gpus = chance.randrange(400), 1 << chance.randrange(7), chance.choice([0, 0, 1, 2, 4])
        row = f"{number + 1}|run{number % 997}|user{user}|group{user % 40}|part{user % 5}|{clock(submit)}"
        if chance.random() < 0.02:
            yield f"{row}|None|{clock(start)}|2-00:00:00|CANCELLED|0|\n"
        else:
            tres = f"billing={cores},cpu={cores},{f'gres/gpu={gpus},' if gpus else ''}mem={cores * 4}G,node=1"
            yield f"{row}|{clock(start)}|{clock(end)}|2-00:00:00|COMPLETED|{cores}|{tres}\n"


def workload(count: int, load: float, shares_nodes: bool) -> Iterator[str]:
    """Jobs of an hour on average that ask for `load` times what 1,000 nodes can give, with a CPU for a node unless they share."""
    chance = random.Random(2)
    mean_nodes = sum(width * weight for width, weight in zip(*WIDTHS)) / 100
    if shares_nodes:
        mean_nodes -= WIDTHS[1][0] / 100 * (1 - sum(SMALL_CORES) / len(SMALL_CORES) / CORES)
    submit = float(ORIGIN)
    yield "JobID|Submit|Start|End|TimelimitRaw|ReqTRES\n"
    for number, nodes in enumerate(chance.choices(*WIDTHS, k=count)):
        submit += chance.expovariate(load * NODES / (mean_nodes * 3600))
        run, second = 1 + int(chance.expovariate(1 / 3600)), int(submit)
        limit = (int(run * (1 + 3 * chance.random())) // 900 + 1) * 15
        cpus = nodes if not shares_nodes else nodes * CORES if nodes > 1 else chance.choice(SMALL_CORES)
        yield f"{number + 1}|{second}|{second}|{second + run}|{limit}|cpu={cpus},node={nodes}\n"


def slurm_conf(sharing: str) -> Iterator[str]:
    yield "SelectType=select/cons_tres\nSelectTypeParameters=CR_Core_Memory\n"
    yield f"NodeName=n[1-{NODES}] CPUs={CORES} RealMemory=128000\n"
    yield f"PartitionName=all Nodes=ALL DefMemPerCPU=4000 OverSubscribe={sharing}\n"
