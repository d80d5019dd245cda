"""Daemons on two devices, and questions whose answers must not show where an index lies."""

import functools
from dataclasses import astuple

import numpy as np
import pytest

from programs import BUILD, Daemon, run

TWO_CPUS = {"POCL_DEVICES": "pthread pthread"}
PLACEMENTS = ["resident", "replicated", "split", "streamed"]


@functools.cache
def kinds_of_devices():
    listing = run(BUILD / "knnd", "--list-devices", env=TWO_CPUS).stdout
    return [line.split()[1] for line in listing.splitlines()]


def first_cpu():
    if kinds_of_devices().count("cpu") != 2:
        pytest.skip("needs PoCL")
    return kinds_of_devices().index("cpu")


def on_cpu(*options, env):
    first_cpu()
    return Daemon("--device", "cpu", *options, env=env)


def on_two(*options, env=None):
    return on_cpu(*options, env=TWO_CPUS | (env or {}))


def placement_of(index):
    return PLACEMENTS[index.placement], index.devices


def lattice(rows, dtype="f4"):
    """Most values come many times, so every cut between two chunks runs through a tie."""
    return np.random.default_rng(rows).integers(0, 32, (rows, 3)).astype(dtype) / 4


def as_bytes(answers):
    return [each.tobytes() if hasattr(each, "tobytes") else each for each in astuple(answers)[:6]]


def questions(radius):
    return {
        "nearest": {"k": 1},
        "ten": {"k": 10, "with_keys": True},
        "the most of a walk": {"k": 1024},
        "selected": {"k": 3000},
        "near enough": {"k": 50, "max_distance": radius - abs(radius) / 2},
        "kth": {"k": 30, "detail": "DETAIL_KTH"},
        "lists": {"radius": radius},
        "counts": {"radius": radius + 2 * abs(radius), "detail": "DETAIL_COUNTS"},
        "pairs": {"edges": sorted([0, radius / 2, radius, 4 * radius])},
    }


def ask_every_kind(client, name, queries, radius):
    """Asks every question at once: of the queries, of some with NaNs, and of the index's rows."""
    gaps = np.insert(queries[:8], [0, 1, 1], np.nan, axis=0)
    sources = {
        "given": {"points": queries},
        "gaps": {"points": gaps, "skip_invalid": True},
        "own": {"points": None, "first_row": 1000, "own_rows": len(queries)},
    }
    sent = {
        (kind, origin): client.start(name, **source, **question)
        for kind, question in questions(radius).items()
        for origin, source in sources.items()
    }
    return {key: as_bytes(client.answers(request)) for key, request in sent.items()}


def differences(found, expected):
    return [key for key in expected if found[key] != expected[key]]
