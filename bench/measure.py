"""Runs commands, times them and words the results."""

from __future__ import annotations

import shlex
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable, Mapping, NamedTuple, Sequence


class Failed(Exception):
    """A figure could not be measured. A missed goal is no such failure."""


class Row(NamedTuple):
    what: str
    ours: str
    other: str
    result: str
    goal: str
    met: bool


class Times(NamedTuple):
    seconds: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def __str__(self) -> str:
        scale, unit, digits = (1000, "ms", 0) if self.median < 1 else (1, "s", 2)
        middle, low, high = (
            f"{value * scale:.{digits}f}" for value in (self.median, min(self.seconds), max(self.seconds))
        )
        return f"{middle} {unit} ({low}–{high})"


def say(step: str) -> None:
    print(f"==> {step}", file=sys.stderr, flush=True)


def run(*words: str | Path, env: Mapping[str, str] | None = None) -> bytes:
    """Returns the output of a command that must succeed."""
    argv = [str(word) for word in words]
    done = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode != 0:
        output = (done.stdout + done.stderr).decode(errors="replace")
        raise Failed(f"`{shlex.join(argv)}` exited with {done.returncode}:\n{output}")
    return done.stdout


def race(
    rounds: int, contestants: Sequence[Callable[[], object]], tidy: Callable[[], object] = lambda: None
) -> list[Times]:
    """Runs each once untimed, then once per round. The order rotates, so that drift hits all alike.

    `tidy` follows every run, and is not timed.
    """
    for contestant in contestants:
        contestant()
        tidy()
    times = [Times([]) for _ in contestants]
    for first in range(rounds):
        for offset in range(len(contestants)):
            turn = (first + offset) % len(contestants)
            start = time.perf_counter()
            contestants[turn]()
            times[turn].seconds.append(time.perf_counter() - start)
            tidy()
    return times
