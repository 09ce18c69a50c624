"""How loading and rendering grow with the number of nodes."""

from __future__ import annotations

import shutil
import tempfile
from functools import partial
from pathlib import Path

import cluster_file
from measure import Row, race, run, say

SMALL, LARGE = 1_000, 10_000
ROUNDS = 5
MOST_GROWTH = 12
MOST_MEGABYTES = 500


def rows(beowright: Path) -> list[Row]:
    # On a disk, making and deleting 300,000 names a run would measure the disk.
    memory = Path("/dev/shm")
    has_room = memory.is_dir() and shutil.disk_usage(memory).free > 2**30
    with tempfile.TemporaryDirectory(prefix="beowright-bench.", dir=memory if has_room else None) as folder:
        return rows_in(beowright, Path(folder))


def rows_in(beowright: Path, work: Path) -> list[Row]:
    say(f"Rendering {SMALL:,} and {LARGE:,} nodes")
    peaks: list[float] = []
    folder, report = work / "rendered", work / "peak"

    def render(file: Path) -> None:
        run("/usr/bin/time", "-f%M", "-o", report, beowright, "-f", file, "render", "--assume", "debian-12", folder)
        peaks.append(int(report.read_text()) * 1024 / 1e6)

    files = {count: work / f"{count}.toml" for count in (SMALL, LARGE)}
    for count, file in files.items():
        file.write_text(cluster_file.text(count))
    small, large = race(ROUNDS, [partial(render, file) for file in files.values()], lambda: run("rm", "-rf", folder))
    growth, peak = large.median / small.median, max(peaks)
    file_system = run("df", "--output=fstype", work).decode().split()[-1]
    return [
        Row(
            f"`render`, {LARGE:,} nodes, to {file_system}",
            str(large),
            f"{SMALL:,} nodes: {small}",
            f"{growth:.1f} times as long",
            f"at most {MOST_GROWTH}",
            growth <= MOST_GROWTH,
        ),
        Row(
            f"`render`, {LARGE:,} nodes, peak memory",
            f"{peak:.0f} MB",
            "",
            "",
            f"under {MOST_MEGABYTES} MB",
            peak < MOST_MEGABYTES,
        ),
    ]
