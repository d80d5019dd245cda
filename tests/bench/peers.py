"""The report's `peers` part: knnd beside other libraries, whose answers must agree with ours."""

import multiprocessing
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from multiprocessing.connection import Connection
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import Harness, K, Record, say
from launcher import MeasurementError
from markdown_table import cell, table
from searchers import PEERS, Ids, Knn, Peer, Searcher
from workloads import Table, Workload

# ---- Comparing answers ----


ROUNDOFF = 2.0**-24  # of float32


def squared_distances(points: Table, queries: Table, ids: Ids, whose: str) -> NDArray[np.float64]:
    if ids.min() < 0 or ids.max() >= len(points):
        raise MeasurementError(f"{whose} ids are not all rows of the points")
    if (np.diff(np.sort(ids)) == 0).any():
        raise MeasurementError(f"{whose} ids repeat within an answer")
    gaps = points[ids].astype(np.float64) - queries[:, np.newaxis]
    return np.sort(np.square(gaps).sum(axis=2))


def check_agreement(
    points: Table, queries: Table, ours: Ids, theirs: Ids, exact: bool, input_roundoff: float = 0
) -> float:
    """Returns the share of the queries on which the two agree to float32's rounding.

    Ids may differ where distances tie or nearly tie, so each side's ids become squared distances,
    in float64, and those are compared rank by rank.

    With d dimensions, a float32 sum of squared differences is within (d + 2) roundoffs of the
    truth. Either of two points may be misjudged, so the tolerance is twice that.

    A peer that is not exact computes |p|² - 2 q·p, whose error is as many roundoffs of
    (|p| + |q|)². Its neighbours may be farther by that much, but still no nearer than ours.
    Rounding p and q to a narrower type first adds two of that type's roundoffs, for either point.
    """
    if ours.shape != theirs.shape:
        raise MeasurementError(f"it gave {theirs.shape} answers, and not {ours.shape}")
    near = squared_distances(points, queries, ours, "our")
    excess = squared_distances(points, queries, theirs, "its") - near
    relative = 2 * (points.shape[1] + 2) * ROUNDOFF
    tolerance = allowance = relative * near
    if not exact:
        longest = np.linalg.norm(points[np.hstack([ours, theirs])], axis=2).max(axis=1)
        scale = np.square(longest + np.linalg.norm(queries, axis=1))[:, np.newaxis]
        allowance = (relative + 4 * input_roundoff) * scale

    for wrong, side in ((excess < -tolerance, "nearer"), (excess > allowance, "farther")):
        if wrong.any():
            query, rank = np.argwhere(wrong)[0]
            our, its = near[query, rank], near[query, rank] + excess[query, rank]
            raise MeasurementError(
                f"at query {query}, rank {rank}, its neighbour is {side} than ours: "
                f"its squared distance is {its:.9g}, and ours {our:.9g}"
            )
    return float((excess <= tolerance).all(axis=1).mean())


# ---- Timing a searcher of unknown speed ----


SAMPLE = 1000
MAX_GROWTH = 32
LEAST_RUNS = 5


@dataclass(frozen=True)
class Result:
    queries: int
    seconds: float
    on_device: bool
    sample: Ids  # the first answers of the run that was timed


def time_box(searcher: Searcher, queries: Table, seconds: float) -> Result:
    """Searches ever more of the queries, until a run takes about that long or has them all."""
    count = min(searcher.first_count, len(queries))
    took, ids = searcher.search(np.array(queries[:count]))
    while took < seconds / 2 and count < len(queries):
        count = min(int(count * min(seconds / took, MAX_GROWTH)), len(queries))
        took, ids = searcher.search(np.array(queries[:count]))
    return Result(count, took, searcher.on_device, np.array(ids[:SAMPLE]))


def time_whole(searcher: Searcher, queries: Table, seconds: float) -> Result:
    """The median of several searches of all the queries."""
    queries, times = np.array(queries), list[float]()
    while len(times) < LEAST_RUNS or sum(times) < seconds / 10:
        took, ids = searcher.search(queries)
        times.append(took)
    return Result(len(queries), median(times), searcher.on_device, np.array(ids[:SAMPLE]))


def peer_main(pipe: Connection, kind: type[Peer], workload: Workload, seconds: float) -> None:
    """Builds its index at once, says so, and then waits for run()."""
    try:
        points, queries = np.array(workload.points), workload.queries
        peer = kind(points)
        if kind.compiles_each_shape:
            peer.search(np.array(queries))
        else:
            # A first search may compile. On the whole index, even a short one could take long.
            kind(points[:SAMPLE]).search(np.array(queries[: kind.first_count]))
        peer.finish()
        pipe.send(None)
        pipe.recv()
        pipe.send((time_whole if kind.compiles_each_shape else time_box)(peer, queries, seconds))
    except Exception as failure:
        traceback.print_exc()
        pipe.send(MeasurementError(f"{type(failure).__name__}: {failure}"))


@dataclass(frozen=True)
class PeerProcess:
    """A peer in a process of its own, which contains its crashes and hangs."""

    pipe: Connection
    process: multiprocessing.process.BaseProcess

    def receive(self, deadline: float) -> Any:
        try:
            if not self.pipe.poll(max(deadline - time.monotonic(), 0)):
                self.stop()
                raise TimeoutError
            message = self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            raise MeasurementError(f"its process ended with {self.process.exitcode}") from None
        if isinstance(message, MeasurementError):
            raise message
        return message

    def run(self, timeout: float) -> Result:
        with suppress(ConnectionError):  # receive() says what became of it
            self.pipe.send(None)
        result: Result = self.receive(time.monotonic() + timeout)
        self.stop()  # or else it would tidy up during the next one's time
        return result

    def stop(self) -> None:
        self.process.kill()
        self.process.join()


@contextmanager
def start_process(main: Callable[..., None], *arguments: object) -> Iterator[PeerProcess]:
    """`main` is given its end of the pipe, and then the arguments."""
    # A fork would inherit the locks of our threads.
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=main, args=(theirs, *arguments))
    process.start()
    theirs.close()
    peer = PeerProcess(ours, process)
    try:
        yield peer
    finally:
        peer.stop()
        ours.close()


# ---- The comparison ----


ENGINE, COMMAND = "knnd's engine", "`knn query`"

Pair = tuple[type[Peer], Workload]


def figures(result: Result) -> Record:
    return {
        "queries_per_s": result.queries / result.seconds,
        "queries": result.queries,
        "on_device": result.on_device,
    }


def installed(bench: Harness, among: Iterable[type[Peer]]) -> Iterator[type[Peer]]:
    known = {peer.module: peer for peer in among}
    for peer in (known[module] for module in bench.peers if module in known):
        if find_spec(peer.module) is None:
            say(f"skipping {peer.label}: Python has no module named {peer.module}")
        else:
            yield peer


def measure_ours(
    bench: Harness, workloads: list[Workload], answers: dict[str, Ids]
) -> Iterator[Record]:
    """Adds the first of each workload's answers to `answers`."""
    bench.precompile((workload.points, K) for workload in workloads)
    for workload in workloads:
        with bench.attempt(f"the engine on {workload.name}"):
            yield {"searcher": ENGINE, "on_device": True, **bench.baseline(workload)}
    with bench.launcher.daemon() as daemon:
        for workload in workloads:
            with bench.attempt(f"knn query on {workload.name}"):
                daemon.knn("load", "points", workload.points_file)
                knn = Knn(daemon, bench.data, "points")
                result = time_box(knn, workload.queries, bench.seconds)
                answers[workload.name] = result.sample
                yield {"searcher": COMMAND, "workload": workload.name, **figures(result)}


def run_peer(bench: Harness, pair: Pair, built: PeerProcess, ours: Ids | None) -> Record:
    peer, workload = pair
    try:
        result = built.run(bench.launcher.timeout / 4)
    except TimeoutError:
        return {"timed_out": "search"}
    if ours is None:
        return figures(result) | {"checked": 0}
    record = figures(result) | {"checked": len(result.sample), "exact_share": None}
    with bench.attempt(f"{peer.label} disagrees on {workload.name}"):
        theirs = result.sample
        queries, ours = workload.queries[: len(theirs)], ours[: len(theirs)]
        record["exact_share"] = check_agreement(
            workload.points, queries, ours, theirs, peer.exact, peer.input_roundoff
        )
        record["same_share"] = float((np.sort(ours) == np.sort(theirs)).all(axis=1).mean())
    return record


def start_peers(bench: Harness, pairs: list[Pair], running: ExitStack) -> dict[Pair, PeerProcess]:
    """They all build at once."""
    return {
        pair: running.enter_context(start_process(peer_main, *pair, bench.seconds))
        for pair in pairs
    }


def measure_peers(
    bench: Harness, processes: dict[Pair, PeerProcess], answers: dict[str, Ids]
) -> Iterator[Record]:
    """Once all have built, each in turn has the host to itself."""
    deadline = time.monotonic() + bench.launcher.timeout
    built = []
    for (peer, workload), process in processes.items():
        with bench.attempt(f"{peer.label} on {workload.name}"):
            try:
                process.receive(deadline)
                built.append((peer, workload))
            except TimeoutError:
                yield {"searcher": peer.label, "workload": workload.name, "timed_out": "build"}

    for peer, workload in built:
        with bench.attempt(f"{peer.label} on {workload.name}"):
            process = processes[peer, workload]
            found = run_peer(bench, (peer, workload), process, answers.get(workload.name))
            yield {"searcher": peer.label, "workload": workload.name, **found}


def measure(bench: Harness) -> Iterator[Record]:
    workloads = bench.workloads()
    answers: dict[str, Ids] = {}
    yield from measure_ours(bench, workloads, answers)
    pairs = [
        (peer, workload)
        for peer in installed(bench, PEERS.values())
        for workload in workloads
        if workload.name in answers and workload.points.shape[1] <= peer.max_dimensions
    ]
    with ExitStack() as running:
        yield from measure_peers(bench, start_peers(bench, pairs, running), answers)


def rate(record: Record) -> str:
    """In millions, with the share of right answers where that is not all of them."""
    text = cell(record["queries_per_s"] / 1e6)
    share = record.get("exact_share", 1)
    if share is None:
        return f"{text} (disagrees)"
    return text if share == 1 else f"{text} ({share:.1%} exact)"


def comparison(caption: str, records: list[Record], ours: str) -> str:
    searchers = list(dict.fromkeys(record["searcher"] for record in records))
    rows = []
    for name in dict.fromkeys(record["workload"] for record in records):
        found = {record["searcher"]: record for record in records if record["workload"] == name}
        rates = {searcher: record["queries_per_s"] for searcher, record in found.items()}
        our_rate = rates.pop(ours, None)
        lead = our_rate / max(rates.values()) if our_rate and rates else None
        rows.append(
            [name, *(rate(found[each]) if each in found else None for each in searchers), lead]
        )
    return table(caption, ["Workload", *searchers, "Ours ÷ the best peer"], rows)


def show(records: list[Record]) -> Iterator[str]:
    timed = [record for record in records if "timed_out" not in record]
    yield comparison(
        "Million queries a second, timed on the device.",
        [record for record in timed if record["on_device"]],
        ENGINE,
    )
    yield comparison(
        "Million queries a second, timed on the host: ours from file to files through loopback "
        "TCP, and the peers from array to array.",
        [record for record in timed if not record["on_device"]],
        COMMAND,
    )
    yield table(
        "Out of time.",
        ["Peer", "Workload", "In its"],
        (
            [each["searcher"], each["workload"], each["timed_out"]]
            for each in records
            if each not in timed
        ),
    )
