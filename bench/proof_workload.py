"""The lab, the three policies and the seeded jobs that real Slurm and the replay both get."""

from __future__ import annotations

import random

JOBS = 220
ARRIVAL_SECONDS = 180

CLUSTER = """\
name = "proof"

[networks.lan]
subnet = "10.0.0.0/24"

[[nodes]]
names = "gpu1"
roles = ["controller", "compute"]
addresses = {{ lan = "10.0.0.1" }}
hardware = {{ sockets = 2, cores_per_socket = 16, memory = "384G", gpus = "v100:8" }}

[[nodes]]
names = "gpu2"
addresses = {{ lan = "10.0.0.2" }}
hardware = {{ sockets = 2, cores_per_socket = 16, memory = "384G", gpus = "v100:8" }}

[[nodes]]
names = "gpu3"
addresses = {{ lan = "10.0.0.3" }}
hardware = {{ sockets = 2, cores_per_socket = 20, memory = "384G", gpus = "a100:4" }}

[shares.data]
path = "/srv/shared"

[users.alice]

[slurm]
sharing = "{sharing}"
accounting = true

[slurm.partitions.gpu8]
nodes = "gpu[1-2]"
max_time = "1h"
{gpu8}
[slurm.partitions.gpu4]
nodes = "gpu3"
max_time = "1h"
{gpu4}"""

# `apply` writes defaults unless it is told that there are none.
NO_DEFAULTS = "options = { DefCpuPerGPU = 0, DefMemPerNode = 0 }\n"

POLICIES = {
    "exclusive": CLUSTER.format(sharing="exclusive", gpu8="", gpu4=""),
    "shared": CLUSTER.format(sharing="cores", gpu8=NO_DEFAULTS, gpu4=NO_DEFAULTS),
    "defaults": CLUSTER.format(
        sharing="cores",
        gpu8='cpus_per_gpu = 4\nmemory_per_cpu = "11G"\n',
        gpu4='cpus_per_gpu = 10\nmemory_per_cpu = "9G"\n',
    ),
}


def options(chance: random.Random) -> list[str]:
    """What one job asks of sbatch."""
    partition, model, most_gpus = ("gpu8", "v100", 8) if chance.random() < 0.7 else ("gpu4", "a100", 4)
    gpus = min(chance.choices([0, 1, 2, 4, 8], [8, 42, 25, 18, 7])[0], most_gpus)
    words = [f"--partition={partition}", f"--time={chance.choice([1, 1, 2, 3, 10])}"]
    if gpus:
        words.append(f"--gres=gpu:{model}:{gpus}" if chance.random() < 0.3 else f"--gres=gpu:{gpus}")
    if partition == "gpu8" and chance.random() < 0.06:
        words.append("--nodes=2")
    cores = chance.random()
    if cores < 0.35 or not gpus:
        words.append(f"--cpus-per-task={chance.choice([2, 4, 6, 12, 16])}")
    elif cores < 0.5:
        words.append(f"--ntasks-per-node={gpus}")
    memory = chance.random()
    if memory < 0.65:
        words.append(f"--mem={chance.choice([16, 32, 64, 120, 200])}G")
    elif memory < 0.85:
        words.append(f"--mem-per-cpu={chance.choice([2, 4, 8])}G")
    return words


def script(seed: int) -> str:
    """A bash script that submits each job at its time, and ends when the last one has."""
    chance = random.Random(seed)
    lines = [
        "set -e",
        "begin=${EPOCHREALTIME/./}",
        "at() {",
        "  local ahead=$(((begin - ${EPOCHREALTIME/./}) / 1000 + $1))",
        '  ((ahead <= 0)) || sleep "${ahead}e-3"',
        "}",
    ]
    for millisecond in sorted(chance.randrange(ARRIVAL_SECONDS * 1000) for _ in range(JOBS)):
        seconds = min(2 + round(chance.expovariate(1 / 7)), 45)
        words = " ".join(options(chance))
        lines.append(f"at {millisecond}; sbatch --parsable -D /tmp -o /dev/null {words} --wrap 'sleep {seconds}'")
    lines.append('while [[ -n $(squeue --noheader) ]]; do sleep 5; done')
    return "\n".join(lines) + "\n"
