"""Times the sweeps and scrapes of `serve` beside `fabric counters` and ibqueryerrors, and watches its memory."""

from __future__ import annotations

import json
import os
import re
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator, Sequence

from fabric import Simulator, verdict
from measure import Failed, Row, Times, race, run, say

SWEEPS = 5
CLIENTS = 50
# What Prometheus and an open page ask for, and the longest lists.
ROUTES = ["/metrics", "/api/v1/overview", "/api/v1/map", "/api/v1/links", "/ufmRest/resources/ports"]
SMALL_HOSTS = 324
MANY_SWEEPS = 1000
BACK_TO_BACK = 0.01


class Serve:
    def __init__(self, process: subprocess.Popen[bytes], port: int) -> None:
        self.process, self.port = process, port

    @contextmanager
    def asking(self, route: str) -> Iterator[socket.socket]:
        """By HTTP/1.0, whose answer needs no decoding."""
        with socket.create_connection(("127.0.0.1", self.port), timeout=120) as connection:
            connection.sendall(f"GET {route} HTTP/1.0\r\n\r\n".encode())
            if (status := connection.recv(12, socket.MSG_WAITALL)) != b"HTTP/1.0 200":
                raise Failed(f"{route} answered {status!r}")
            yield connection

    def text(self, route: str) -> bytes:
        with self.asking(route) as connection, connection.makefile("rb") as answer:
            return answer.read().partition(b"\r\n\r\n")[2]

    def discard(self, route: str, stop: threading.Event | None = None) -> int:
        """Reads the answer, and returns its length."""
        room, total = bytearray(1 << 20), 0
        with self.asking(route) as connection:
            while not (stop and stop.is_set()) and (length := connection.recv_into(room)):
                total += length
        return total

    def source(self) -> dict[str, Any]:
        source: dict[str, Any] = json.loads(self.text("/api/v1/findings"))["sources"][0]
        if source["failures"]:
            raise Failed(f"a sweep failed: {source['error']}")
        return source

    def sweeps(self, count: int) -> Times:
        """The next ones that start from now on, each as it times itself, from the first request to the store's commit."""
        first = self.source()["successes"] + 2
        seconds: dict[int, float] = {}
        while len(seconds) < count:
            time.sleep(0.1)
            if (source := self.source())["successes"] >= first:
                seconds[source["successes"]] = source["duration_seconds"]
        return Times(list(seconds.values()))

    def megabytes(self, field: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6


@contextmanager
def serving(beowright: str, simulator: Simulator, interval: float) -> Iterator[Serve]:
    words = [beowright, "serve", "--sim", simulator.name, "--state", "state", "--listen", "127.0.0.1:0"]
    with open("serve.log", "wb") as log:
        process = subprocess.Popen([*words, "--interval", str(interval)], stderr=log, env={"PATH": "/nonexistent"})
    try:
        while not (found := re.search(r"http://127.0.0.1:(\d+)/", Path("serve.log").read_text())):
            if process.poll() is not None:
                raise Failed(f"serve ended: {Path('serve.log').read_text()}")
            time.sleep(0.05)
        yield Serve(process, int(found[1]))
    finally:
        process.terminate()
        process.wait()


@contextmanager
def crowd(serve: Serve, clients: int) -> Iterator[list[int]]:
    """Each asks for one route after the other, without a pause. Yields the lengths of the answers."""
    stop = threading.Event()
    lengths: list[int] = []
    errors: list[Exception] = []

    def client(turn: int) -> None:
        try:
            while not stop.is_set():
                turn += 1
                lengths.append(serve.discard(ROUTES[turn % len(ROUTES)], stop))
        except (Failed, OSError) as error:
            errors.append(error)

    threads = [threading.Thread(target=client, args=(turn,), daemon=True) for turn in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield lengths
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    if errors:
        raise Failed(f"a client failed: {errors[0]}")


def scraping(beowright: str, simulator: Simulator, hosts: int, query: Times) -> Row:
    with serving(beowright, simulator, 3600) as serve:
        # The forwarding tables are read after the first sweep.
        while not serve.source()["successes"] or is_busy(simulator):
            time.sleep(0.5)
        text = serve.text("/metrics")
        if (found := text.count(b"\ninfiniband_hca_port_symbol_error_total{")) != hosts:
            raise Failed(f"the scrape has {found} adapters")
        (scrape,) = race(7, [lambda: serve.discard("/metrics")])
    ours = "{}, {:,} series in {:.0f} MB".format(scrape, text.count(b"\n") - text.count(b"\n#") - 1, len(text) / 1e6)
    ratio = query.median / scrape.median
    return Row("Scrape", ours, f"`ibqueryerrors --counters`: {query}", f"{ratio:.0f} times as fast", "at least 20", ratio >= 20)


def is_busy(simulator: Simulator) -> bool:
    before = simulator.replies()
    time.sleep(0.5)
    return simulator.replies() - before > 100


def large_fabric(beowright: str, hosts: int) -> Iterator[Row]:
    say(f"Starting a fat tree of {hosts} hosts")
    simulator = Simulator(beowright, hosts)
    say("Timing `fabric counters` and ibqueryerrors")
    words = [beowright, "fabric", "counters", "--sim", simulator.name]
    peers = [lambda: subprocess.run(words, stdout=subprocess.DEVNULL, check=True), lambda: simulator.run(["ibqueryerrors", "--counters"])]
    counters, query = race(3, peers)

    say(f"Timing sweeps, alone and with {CLIENTS} clients")
    with serving(beowright, simulator, BACK_TO_BACK) as serve:
        alone = serve.sweeps(SWEEPS)
        with crowd(serve, CLIENTS) as lengths:
            crowded = serve.sweeps(SWEEPS)
        peak = serve.megabytes("VmHWM")
        tables = float(re.findall(rb"tables_duration_seconds{\S+ (\S+)", serve.text("/metrics"))[0])
    ratio = alone.median / counters.median
    ours = f"{alone}; the forwarding tables take {tables:.2f} s after every 20th"
    yield Row("Sweep and store", ours, f"`fabric counters`: {counters}", f"{ratio:.2f} times as long", "at most 1.5", ratio <= 1.5)
    ratio = crowded.median / alone.median
    ours = f"{crowded}, while they took {sum(lengths) / 1e6:,.0f} MB"
    yield Row(f"Sweep with {CLIENTS} clients", ours, f"Without: {alone}", f"{ratio:.2f} times as long", "at most 1.5", ratio <= 1.5)
    yield Row("Peak memory, with those clients", f"{peak:.0f} MB", "", "", "under 300 MB", peak < 300)
    say("Timing scrapes")
    yield scraping(beowright, simulator, hosts, query)
    run(beowright, "lab", "down")


def many_sweeps(beowright: str) -> Row:
    say(f"Sweeping {SMALL_HOSTS} hosts {MANY_SWEEPS} times")
    simulator = Simulator(beowright, SMALL_HOSTS)
    run(beowright, "lab", "break", "errors")
    megabytes: dict[int, float] = {}
    with serving(beowright, simulator, BACK_TO_BACK) as serve:
        while (sweeps := serve.source()["successes"]) < MANY_SWEEPS:
            megabytes[sweeps] = serve.megabytes("VmRSS")
            time.sleep(0.5)
            for route in ROUTES if sweeps else []:
                serve.discard(route)
    early, late = (statistics.median(size for sweep, size in megabytes.items() if start <= sweep < start + 100) for start in (200, 900))
    growth = late / early - 1
    what = f"Memory over {MANY_SWEEPS:,} sweeps of {SMALL_HOSTS} hosts"
    return Row(what, f"{late:.1f} MB in the last 100", f"{early:.1f} MB in sweeps 200 to 300", f"{growth:+.1%}", "flat: under +5%", growth < 0.05)


def show(row: Sequence[Any]) -> None:
    print(f"| {' | '.join(row[:-1])} | {verdict(row[-1])} |", flush=True)


def main(beowright: str, hosts: int) -> None:
    # An exit, unlike death by a signal, takes the simulator down on its way.
    for ending in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    print("| Measurement | Beowright | Compared with | Result | Goal | Met |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        try:
            for part, rows in [("large", lambda: large_fabric(beowright, hosts)), ("small", lambda: [many_sweeps(beowright)])]:
                os.mkdir(f"{folder}/{part}")
                os.chdir(f"{folder}/{part}")
                for row in rows():
                    show(row)
        except Failed as failure:
            sys.exit(f"error: {failure}")
        finally:
            run(beowright, "lab", "down")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
