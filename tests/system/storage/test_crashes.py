"""kill -9 in the midst of loads, replacements and drops. KNND_TEST_KILLS says how many times.

Every other kill comes at a random time, to the daemon as it is shipped. Those seldom land in the
briefest steps, so the rest come as a chosen call on the folder begins, while other changes go on.
"""

import itertools
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field

import pytest

from data_folder import drafts, drop, is_complete, load, served, stored
from faults import HostFaults
from programs import Daemon, eventually
from wire import Client

pytestmark = pytest.mark.long

HELD_CALLS = ["pwrite64", "fsync", "renameat2", "unlinkat", "renameat"]
KILLS = int(os.environ.get("KNND_TEST_KILLS", 4 * len(HELD_CALLS)))
SEED = int(os.environ.get("KNND_TEST_SEED", "1"))
ROWS = 40_000  # several blocks


@dataclass
class Writer:
    """Changes one name. A version of None is no index."""

    name: str
    versions: itertools.count
    rng: random.Random
    acknowledged: int | None = None
    wanted: int | None = None
    done: Counter = field(default_factory=Counter)

    def change(self, client):
        is_new = self.acknowledged is None
        if not is_new and self.rng.random() < 0.4:
            self.wanted, change = None, "drops"
            drop(client, self.name)
        else:
            self.wanted, change = next(self.versions), "loads" if is_new else "replacements"
            load(client, self.name, self.wanted, ROWS)
        self.acknowledged = self.wanted
        self.done[change] += 1

    def work(self, daemon):
        with suppress(ConnectionError), Client(daemon) as client:
            while True:
                self.change(client)


def inspect_folder(folder, writers):
    """Where the kill landed, by what it left."""
    places = set()
    for draft in drafts(folder):
        if not is_complete(draft.read_bytes()):
            places.add("inside a write")
        elif stored(draft) in (writer.wanted for writer in writers):
            places.add("between a write and its rename")
    for writer in writers:
        if stored(folder / f"{writer.name}.knnd") != writer.acknowledged:
            places.add("inside a drop" if writer.wanted is None else "inside an install")
    return places or {"elsewhere"}


def check(daemon, folder, writers):
    with Client(daemon) as client:
        for writer in writers:
            found = served(client, writer.name)
            assert found in (writer.acknowledged, writer.wanted), writer
            writer.acknowledged = writer.wanted = found  # once seen, it must stay
        names = [writer.name for writer in writers if writer.acknowledged is not None]
        assert client.names() == names and client.stats()["refused_files"] == 0
    assert sorted(os.listdir(folder)) == [f"{name}.knnd" for name in names]


def test_whatever_was_acknowledged_outlives_a_kill(tmp_path):
    folder, host, rng = tmp_path / "data", HostFaults.at(tmp_path), random.Random(SEED)
    versions, timed, aimed = itertools.count(1), Counter(), Counter()
    writers = [Writer(name, versions, random.Random(rng.random())) for name in "abc"]
    held_calls = itertools.cycle(held_call for call in HELD_CALLS for held_call in (None, call))
    for held_call in itertools.islice(held_calls, KILLS):
        start = host.daemon if held_call else Daemon
        with start("--data-dir", folder) as daemon, ThreadPoolExecutor(len(writers)) as pool:
            check(daemon, folder, writers)
            with host.holding(held_call, rng.randint(1, 6)) if held_call else nullcontext():
                busy = [pool.submit(writer.work, daemon) for writer in writers]
                try:
                    if held_call:
                        eventually(lambda busy=busy: host.injected or any(x.done() for x in busy))
                    else:
                        time.sleep(rng.uniform(0, 0.3))
                    assert daemon.process.poll() is None, daemon.log
                finally:
                    daemon.kill()
            for each in busy:
                each.result()
        (aimed if held_call else timed).update(inspect_folder(folder, writers))

    with Daemon("--data-dir", folder) as daemon:
        check(daemon, folder, writers)
    done = sum((writer.done for writer in writers), Counter())
    print(f"\n{KILLS} kills", f"{timed = }", f"{aimed = }", f"{done = }", sep="\n")
    assert aimed["inside a write"] and aimed["between a write and its rename"]
    assert aimed["inside an install"] + aimed["inside a drop"]
