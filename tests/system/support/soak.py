#!/usr/bin/env python3
"""Keeps a daemon busy with every kind of client, checks every answer, and prints JSON figures.

The indexes are replaced all the while. Each takes its versions in turn, and an answer must be that
of a version which was served at some time between its request and its reply.
"""

import argparse
import json
import multiprocessing
import os
import random
import resource
import socket
import struct
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np

from programs import Daemon, eventually
from scan import Scan, flat_keys
from wire import CODES, Client, RefusedError, framed, joined

VERSIONS, QUERIES, SAMPLES = 3, 400, 10
FORKED = multiprocessing.get_context("fork")
DATASETS = []


class Dataset:
    """An index. Its coordinates are small integers, so the scan is exact and ties are common."""

    def __init__(self, name, rows, dimensions, dtype, side):
        rng = np.random.default_rng(dimensions)
        self.name = name
        self.queries = rng.integers(side, size=(QUERIES, dimensions)).astype(dtype)
        self.versions = rng.integers(side, size=(VERSIONS, rows, dimensions)).astype(dtype)
        self.scans = []
        for points in self.versions:
            keys = flat_keys(self.queries, points, "euclidean").astype(dtype)
            scan = Scan(keys, np.sqrt(keys))
            self.scans.append((scan.order, scan.ranked(scan.distances)))
        self.reach = float(np.median(self.scans[0][1][:, 30]))
        self.generations = []
        self.begun, self.loaded = FORKED.Value("q", -1), FORKED.Value("q", -1)

    def replace(self, client):
        self.begun.value += 1
        generation = client.load(self.name, self.versions[self.begun.value % VERSIONS]).generation
        if len(self.generations) < VERSIONS:
            self.generations.append(generation)
        self.loaded.value += 1

    def scan_of(self, generation, oldest):
        served = range(oldest, min(self.begun.value + 1, oldest + VERSIONS))
        version = self.generations.index(generation)
        assert version in [each % VERSIONS for each in served], "an answer is out of date"
        return self.scans[version]


class Question:
    def __init__(self, client, dataset, rng, **options):
        count = rng.choice([1, 1, 1, 1, 5, 40, 300])
        first = rng.randrange(QUERIES - count)
        self.client, self.dataset, self.rows = client, dataset, slice(first, first + count)
        reach = dataset.reach * rng.uniform(0.5, 1.2)
        self.asks = rng.choice(
            [{"k": rng.choice([1, 10, 10, 100])}] * 5
            + [{"radius": reach}, {"radius": reach, "detail": "DETAIL_COUNTS"}]
            + [{"edges": [0, reach / 2, reach]}] * (count <= 5)
        )
        self.oldest = dataset.loaded.value
        self.id = client.start(dataset.name, dataset.queries[self.rows], **self.asks, **options)

    def check(self):
        """Returns how many queries it answered."""
        replies = self.client.replies(self.id)
        found = (
            replies[0].pairs if "edges" in self.asks else joined([r.neighbours for r in replies])
        )
        scan = self.dataset.scan_of(found.generation, self.oldest)
        ids, distances = (table[self.rows] for table in scan)
        real = distances.dtype.type
        if "edges" in self.asks:
            below = [int((distances < real(edge)).sum()) for edge in self.asks["edges"]]
            assert np.frombuffer(found.counts, "u8").tolist() == np.diff(below).tolist()
            assert (found.below, found.above) == (below[0], distances.size - below[-1])
            return len(ids)
        if "k" in self.asks:
            counts = [self.asks["k"]] * len(ids)
        else:
            counts = [row.searchsorted(real(self.asks["radius"]), "right") for row in distances]
        assert found.counts.tolist() == counts
        if "detail" not in self.asks:
            for array, table in ((found.ids, ids), (found.distances, distances)):
                expected = [row[:count] for row, count in zip(table, counts, strict=True)]
                assert np.array_equal(array, np.concatenate(expected))
        return len(ids)


# ---- What a client does. Each returns whether its connection lives on. ----


def ask(client, datasets, rng, tally):
    for each in [Question(client, rng.choice(datasets), rng) for _ in range(rng.randint(1, 3))]:
        tally.update(requests=1, queries=each.check())
    return True


def give_up(client, datasets, rng, tally):
    question = Question(client, rng.choice(datasets), rng, timeout_ms=rng.choice([0, 1]))
    client.call(cancel={"id": question.id})
    try:
        tally.update(requests=1, queries=question.check())
    except RefusedError as refusal:
        assert refusal.code in ("CANCELLED", "DEADLINE"), refusal
        tally.update(cancelled=1)
    return True


def vanish(client, datasets, rng, tally):
    dataset = rng.choice(datasets)
    if rng.random() < 0.2:
        client.upload(dataset.name, dataset.queries)
    client.start_query(dataset.name, dataset.queries, 100)
    client.socket.sendall(b"\xff\x01\0\0half"[: rng.randrange(9)])
    client.socket.setsockopt(
        socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", rng.randrange(2), 0)
    )
    tally.update(disconnects=1)
    return False


def send_bad_frame(client, datasets, rng, tally):
    client.start_query(datasets[0].name, datasets[0].queries[:1], 1)
    garbage = framed(b"\x07" + rng.randbytes(rng.randrange(5000)))
    client.socket.sendall(rng.choice([garbage, framed(b""), b"\xff" * 4]))
    *_, last = iter(client.next_reply, None)
    assert (last.id, CODES[last.error.code]) in [(0, "PROTOCOL"), (0, "LIMIT")]
    tally.update(bad_frames=1)
    return False


def run_client(address, datasets, seconds, seed, start):
    rng, tally = random.Random(seed), Counter()
    actions, weights = [ask, give_up, vanish, send_bad_frame], [88, 4, 5, 3]
    end = None
    while end is None or time.monotonic() < end:
        with Client(address) as client:
            if end is None:
                start.wait()
                end = time.monotonic() + seconds
            while rng.choices(actions, weights)[0](client, datasets, rng, tally):
                if time.monotonic() > end:
                    break
    return tally


def run_clients(address, seconds, seeds):
    """In a process of its own, which has the subjects by inheritance."""
    start = threading.Barrier(len(seeds))
    with ThreadPoolExecutor(len(seeds)) as pool:
        tallies = pool.map(lambda seed: run_client(address, DATASETS, seconds, seed, start), seeds)
        return sum(tallies, Counter())


def administer(daemon, client, processes, seconds):
    """Replaces, reloads and scrapes until the crowds end. Returns the peaks of each period."""
    peaks = {"resident_mib": [0] * SAMPLES, "connections": [0] * SAMPLES}
    start = time.monotonic()
    while not all(each.done() for each in processes):
        for dataset in DATASETS:
            dataset.replace(client)
        assert "reloaded" in daemon.reload()
        period = min(int((time.monotonic() - start) / seconds * SAMPLES), SAMPLES - 1)
        now = daemon.resident_bytes() >> 20, int(daemon.metrics()["connections"])
        for series, value in zip(peaks.values(), now, strict=True):
            series[period] = max(series[period], value)
    return peaks


def soak(daemon, client, seconds, connections):
    for dataset in DATASETS * VERSIONS:
        dataset.replace(client)
    memory = {name: client.stats()[name] for name in ("device_bytes", "host_bytes")}
    sockets = daemon.sockets()

    cores = min(len(os.sched_getaffinity(0)), connections)
    with ProcessPoolExecutor(cores, FORKED) as pool:
        shares = (range(first, connections, cores) for first in range(cores))
        processes = [pool.submit(run_clients, daemon.address, seconds, share) for share in shares]
        peaks = administer(daemon, client, processes, seconds)
        tally = sum((each.result() for each in processes), Counter())

    at_rest = memory | {"connections": 1, "open_requests": 0, "open_uploads": 0}
    eventually(lambda: at_rest.items() <= client.stats().items() and daemon.sockets() == sockets)
    replacements = sum(dataset.loaded.value + 1 - VERSIONS for dataset in DATASETS)
    return {"device": client.welcome.device, **tally, "replacements": replacements, **peaks}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--connections", type=int, default=1000)
    args = parser.parse_args()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    DATASETS.extend(
        [
            Dataset("scan", 10_000, 3, "f4", 200),
            Dataset("map", 3000, 2, "f8", 1000),
            Dataset("survey", 8000, 10, "f4", 8),
        ]
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        Daemon("--data-dir", folder, "--http", "127.0.0.1:0") as daemon,
        Client(daemon) as client,
    ):
        print(json.dumps(soak(daemon, client, args.seconds, args.connections)))


if __name__ == "__main__":
    main()
