"""Prints gpu-ib-synthetic-month.txt: seeded jobs under three policies in turn.

Each job, in order, takes the first time and node at which it fits beside the earlier ones. That is not Beowright's
replay, so the two can be compared.
"""

from __future__ import annotations

import random
import time
from typing import NamedTuple

MARCH_1 = 1_709_251_200
DAY = 86_400
NODE_MIB = 376_976
ACCOUNTS = ["vision", "speech", "physics"]
# Each policy with its days. The cluster is emptied between two.
ERAS = [("exclusive", range(10)), ("shared", range(10, 20)), ("defaults", range(20, 31))]


class Partition(NamedTuple):
    name: str
    nodes: list[str]
    cpus: int
    gpus: int
    mib_per_cpu: int


class Stay(NamedTuple):
    start: int
    end: int
    # CPUs, GPUs and MiB.
    held: tuple[int, int, int]


GPU8 = Partition("gpu8", ["gpu01", "gpu02", "gpu03", "gpu04"], 32, 8, 11 << 10)
GPU4 = Partition("gpu4", ["gpu05", "gpu06", "gpu07", "gpu08"], 40, 4, 9 << 10)


def earliest(stays: list[Stay], partition: Partition, submit: int, run: int, held: tuple[int, int, int]) -> int:
    stays = [stay for stay in stays if stay.end > submit]

    def fits_at(moment: int) -> bool:
        present = [held, *(stay.held for stay in stays if stay.start <= moment < stay.end)]
        return all(sum(used) <= size for used, size in zip(zip(*present), (partition.cpus, partition.gpus, NODE_MIB)))

    def fits_from(start: int) -> bool:
        return all(map(fits_at, [start, *(stay.start for stay in stays if start < stay.start < start + run)]))

    return next(filter(fits_from, sorted([submit, *(stay.end for stay in stays)])))


def clock(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))


def row(chance: random.Random, policy: str, submit: int, closing: int, stays: dict[str, list[Stay]]) -> str:
    user, partition = min(chance.randrange(9), chance.randrange(9)), GPU8 if chance.random() < 0.65 else GPU4
    gpus = min(chance.choices([1, 2, 4, 8], [5, 3, 2, 1])[0], partition.gpus)
    cpus = gpus * chance.choice([2, 4]) if chance.random() < 0.3 else 1
    mib = gpus * chance.choice([16, 32]) << 10 if chance.random() < 0.4 else None
    run = min(60 + int(chance.expovariate(1 / 14_400)), 40 * 3600)
    hours = 72 if chance.random() < 0.35 else min(int(run * chance.uniform(1.2, 3.2)) // 3600 + 1, 72)

    if policy == "exclusive":
        asked_mib, held = mib or NODE_MIB, (partition.cpus, partition.gpus, mib or NODE_MIB)
    else:
        given = gpus * partition.cpus // partition.gpus if policy == "defaults" and cpus == 1 else cpus
        asked_mib, held = mib or cpus * partition.mib_per_cpu, (given, gpus, mib or given * partition.mib_per_cpu)
    start, node = min((earliest(stays.setdefault(node, []), partition, submit, run, held), node) for node in partition.nodes)
    stays[node].append(Stay(start, start + run, held))

    tres = "cpu={},gres/gpu={},mem={}M,node=1".format
    began, node, allocated = (clock(start), node, tres(*held)) if start < closing else ("None", "None assigned", "")
    owner = [f"user{user + 1}", ACCOUNTS[user % 3], partition.name]
    times = [clock(submit), clock(submit), began, clock(min(start + run, closing)), f"{hours // 24}-{hours % 24:02}:00:00"]
    state = "COMPLETED" if start + run <= closing else "CANCELLED"
    return "|".join([*owner, *times, state, node, tres(cpus, gpus, asked_mib), allocated])


def main() -> None:
    print("# Synthetic jobs for gpu-ib.toml, made by synthetic_month.py. No cluster ran them.")
    print("# Nodes are exclusive until 2024-03-11, then shared, and from 2024-03-21 shared with CPUs for each GPU.")
    print("JobID|User|Account|Partition|Submit|Eligible|Start|End|Timelimit|State|NodeList|ReqTRES|AllocTRES")
    chance, number = random.Random(2024), 1000
    for policy, days in ERAS:
        closing = MARCH_1 + (days.stop if policy != "defaults" else 40) * DAY
        stays: dict[str, list[Stay]] = {}
        for day in days:
            # Most come in working hours.
            spans = chance.choices([(9 * 3600, 18 * 3600), (0, DAY)], [4, 1], k=chance.randrange(42, 62))
            for second in sorted(chance.randrange(*span) for span in spans):
                number += 1
                print(f"{number}|{row(chance, policy, MARCH_1 + day * DAY + second, closing, stays)}")


if __name__ == "__main__":
    main()
