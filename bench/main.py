"""Started by bench/run, with the binary and then the lab's sizes or --first-apply-only."""

from __future__ import annotations

import os
import platform
import re
import signal
import sys
from pathlib import Path

import first_apply
import peers
import rendering
from measure import Failed, Row, run


def field(path: str, pattern: str) -> str:
    match = re.search(pattern, Path(path).read_text(), re.MULTILINE)
    return match[1] if match else "unknown"


def machine() -> str:
    processor = field("/proc/cpuinfo", r"^model name\s*: (.*)")
    system = field("/etc/os-release", r'^PRETTY_NAME="(.*)"')
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    kernel = ".".join(platform.release().split(".")[:2])
    return f"{os.cpu_count()} CPUs ({processor}), {memory:.0f} GiB, {system}, Linux {kernel}"


def table(rows: list[Row]) -> str:
    lines = ["| Measurement | Beowright | Compared with | Result | Goal | Met |", "|---|---|---|---|---|---|"]
    lines += [f"| {' | '.join(row[:-1])} | {'yes' if row.met else '**no**'} |" for row in rows]
    return "\n".join(lines)


def main(beowright: Path, sizes: list[int], first_only: bool) -> None:
    # An exit, unlike death by a signal, takes the lab down on its way.
    for ending in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))

    rows = first_apply.rows(beowright) if sizes or first_only else []
    if not first_only:
        rows += [*(peers.rows(beowright, sizes) if sizes else []), *rendering.rows(beowright)]
    versions = [run(beowright, "--version").decode().strip(), *(peers.versions() if sizes else [])]
    print(f"{table(rows)}\n\n- Machine: {machine()}\n- Versions: {', '.join(versions)}")


if __name__ == "__main__":
    try:
        only_first = sys.argv[2:] == ["--first-apply-only"]
        main(Path(sys.argv[1]), [] if only_first else [int(size) for size in sys.argv[2:]], only_first)
    except Failed as failure:
        sys.exit(f"error: {failure}")
