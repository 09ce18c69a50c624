"""A no-op `apply` with 200 own files, one of 500 MB, beside one without them. Started by bench/files."""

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

from main import machine, table
from measure import Failed, Row, race, run, say

ROUNDS = 20
SMALL_FILES = 199
SMALL_BYTES = 16_000
LARGE_MEGABYTES = 500
NODES = 3


class Lab:
    def __init__(self, beowright: Path, folder: Path) -> None:
        self.beowright = beowright
        self.folder = folder
        self.file = folder / "cluster.toml"

    def lab(self, *words: str | Path) -> None:
        run(self.beowright, "lab", "--dir", self.folder, *words)

    def apply(self) -> int:
        """Returns the number of changes."""
        return len(json.loads(run(self.beowright, "-f", self.file, "apply", "--yes", "--json"))["changes"])

    def no_op(self) -> None:
        if self.apply():
            raise Failed("an apply that should have had nothing to do made changes")

    def bytes_sent(self) -> int:
        """In all requests of one apply, as `-vv` logs them."""
        argv = [str(self.beowright), "-vv", "-f", str(self.file), "apply", "--yes"]
        log = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False).stderr
        sizes = [int(size) for size in re.findall(rb"request: (\d+) bytes", log)]
        if not sizes:
            raise Failed("the log of `apply -vv` shows no request")
        return sum(sizes)


def add_files(lab: Lab, sources: Path) -> None:
    """Each has an entry of its own, which costs more than one tree."""
    sources.mkdir()
    with (sources / "large").open("wb") as large:
        for _ in range(LARGE_MEGABYTES):
            large.write(os.urandom(1_000_000))
    for number in range(SMALL_FILES):
        (sources / f"small{number}").write_text(os.urandom(SMALL_BYTES // 2).hex())
    with lab.file.open("a") as file:
        for source in sorted(sources.iterdir()):
            file.write(f'\n[files."/opt/site/{source.name}"]\nsource = {json.dumps(str(source))}\n')


def measure(plain: Lab, laden: Lab, sources: Path) -> list[Row]:
    example = Path(__file__).parent.parent / "examples/minimal.toml"
    for lab in (plain, laden):
        say(f"building the cluster in {lab.folder}")
        lab.lab("up", "--preinstall", "-f", example)
        lab.apply()
    add_files(laden, sources)
    start = time.perf_counter()
    laden.apply()
    say(f"the apply that sent the files took {time.perf_counter() - start:.1f} s")
    without, with_files = race(ROUNDS, [plain.no_op, laden.no_op])
    ratio = with_files.median / without.median
    sent = [lab.bytes_sent() for lab in (laden, plain)]
    each = (sent[0] - sent[1]) / NODES / (SMALL_FILES + 1)
    return [
        Row(
            f"No-op `apply` with {SMALL_FILES + 1} own files, one of {LARGE_MEGABYTES} MB, {NODES} nodes",
            str(with_files),
            f"Without them: {without}",
            f"{ratio:.2f} times as long",
            "at most 1.5",
            ratio <= 1.5,
        ),
        Row(
            "What it sends",
            f"{sent[0] / 1000:.0f} kB",
            f"Without them: {sent[1] / 1000:.0f} kB",
            f"{each:.0f} bytes for each file and node",
            "no content",
            sent[0] - sent[1] < NODES * (SMALL_FILES + 1) * 1000,
        ),
    ]


def main() -> None:
    # An exit, unlike death by a signal, takes the labs down on its way.
    for ending in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    beowright = Path(sys.argv[1])
    with tempfile.TemporaryDirectory(prefix="beowright-bench.", dir="/tmp") as folder:
        plain, laden = (Lab(beowright, Path(folder, name)) for name in ("plain", "laden"))
        try:
            rows = measure(plain, laden, Path(folder, "sources"))
        finally:
            plain.lab("down")
            laden.lab("down")
    print(f"{table(rows)}\n\n- Machine: {machine()}")


if __name__ == "__main__":
    try:
        main()
    except Failed as failure:
        sys.exit(f"error: {failure}")
