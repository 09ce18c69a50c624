"""A cluster file of any size."""

from __future__ import annotations

import json

CONTROLLER = "node1"
NODES_PER_BLOCK = 250


def names(count: int) -> list[str]:
    return [f"node{number}" for number in range(1, count + 1)]


def text(count: int) -> str:
    """One controller that also computes, and `count - 1` like compute nodes. A node keeps its address at any size."""
    hardware = 'hardware = { cores_per_socket = 2, memory = "2G" }'
    blocks, rest = divmod(count - 1, NODES_PER_BLOCK)
    sizes = [NODES_PER_BLOCK] * blocks + [rest]
    addresses = [f"10.77.{block}.[1-{size}]" for block, size in enumerate(sizes, start=1) if size]
    workers = f"""
[[nodes]]
names = "node[2-{count}]"
addresses = {{ cluster = {json.dumps(addresses)} }}
{hardware}
"""
    return f"""name = "bench"
# Ansible's modules need Python.
packages = ["python3", "python3-apt"]

[networks.cluster]
subnet = "10.77.0.0/16"

[shares.data]
path = "/srv/shared"

[users.alice]
uid = 2001

[[nodes]]
names = "{CONTROLLER}"
roles = ["controller", "compute"]
addresses = {{ cluster = "10.77.0.1" }}
{hardware}
{workers if addresses else ""}"""
