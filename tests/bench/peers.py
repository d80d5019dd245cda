"""Ours beside the peers that are installed, whose answers must agree with ours."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from importlib.util import find_spec

import agreement
import trial
from agreement import Ids
from markdown_table import cell, table
from rig import K, Record, Rig, say
from searchers import PEERS, Knn, Peer
from stock import Workload

ENGINE, COMMAND = "knnd's engine", "`knn query`"

Pair = tuple[type[Peer], Workload]


def figures(result: trial.Result) -> Record:
    return {
        "queries_per_s": result.queries / result.seconds,
        "queries": result.queries,
        "on_device": result.on_device,
    }


def installed(rig: Rig) -> Iterator[type[Peer]]:
    for module in rig.peers:
        if find_spec(module) is None:
            say(f"skipping {PEERS[module].label}: Python has no module named {module}")
        else:
            yield PEERS[module]


def measure_ours(rig: Rig, workloads: list[Workload], answers: dict[str, Ids]) -> Iterator[Record]:
    """Adds the first of each workload's answers to `answers`."""
    rig.precompile((workload.points, K) for workload in workloads)
    for workload in workloads:
        with rig.attempt(f"the engine on {workload.name}"):
            yield {"searcher": ENGINE, "on_device": True, **rig.baseline(workload)}
    with rig.launcher.daemon() as daemon:
        for workload in workloads:
            with rig.attempt(f"knn query on {workload.name}"):
                daemon.knn("load", "points", workload.points_file)
                knn = Knn(daemon, rig.stock, "points")
                result = trial.time_box(knn, workload.queries, rig.seconds)
                answers[workload.name] = result.sample
                yield {"searcher": COMMAND, "workload": workload.name, **figures(result)}


def run_peer(rig: Rig, pair: Pair, built: trial.Trial, ours: Ids) -> Record:
    peer, workload = pair
    try:
        result = built.run(rig.launcher.timeout / 4)
    except TimeoutError:
        return {"timed_out": "search"}
    record = figures(result) | {"checked": len(result.sample), "exact_share": None}
    with rig.attempt(f"{peer.label} disagrees on {workload.name}"):
        rows = slice(len(result.sample))
        record["exact_share"] = agreement.check(
            workload.points, workload.queries[rows], ours[rows], result.sample, peer.exact
        )
    return record


def measure_peers(rig: Rig, pairs: list[Pair], answers: dict[str, Ids]) -> Iterator[Record]:
    """They all build at once. Then each in turn has the host to itself."""
    with ExitStack() as running:
        trials = {pair: running.enter_context(trial.started(*pair, rig.seconds)) for pair in pairs}
        deadline = time.monotonic() + rig.launcher.timeout
        built = []
        for peer, workload in pairs:
            with rig.attempt(f"{peer.label} on {workload.name}"):
                try:
                    trials[peer, workload].await_build(deadline)
                    built.append((peer, workload))
                except TimeoutError:
                    yield {"searcher": peer.label, "workload": workload.name, "timed_out": "build"}

        for peer, workload in built:
            with rig.attempt(f"{peer.label} on {workload.name}"):
                found = run_peer(
                    rig, (peer, workload), trials[peer, workload], answers[workload.name]
                )
                yield {"searcher": peer.label, "workload": workload.name, **found}


def measure(rig: Rig) -> Iterator[Record]:
    workloads = rig.workloads()
    answers: dict[str, Ids] = {}
    yield from measure_ours(rig, workloads, answers)
    pairs = [
        (peer, workload)
        for peer in installed(rig)
        for workload in workloads
        if workload.name in answers and workload.points.shape[1] <= peer.max_dimensions
    ]
    yield from measure_peers(rig, pairs, answers)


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
