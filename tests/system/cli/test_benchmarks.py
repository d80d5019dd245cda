"""The benchmarks' report, at a scale where its figures mean nothing."""

import json
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from launcher import MeasurementError
from peers import check_agreement
from programs import BUILD, SOURCE, run

BENCH = SOURCE / "tests/bench"
TINY = ["--scale", 0.001, "--seconds", 0.05, "--timeout", 300]

# Stands in for pykdtree, and does to SciPy's ids what it is told.
pytestmark = [pytest.mark.unsanitized, pytest.mark.long]

FAKE_PEER = """
import os
from scipy.spatial import cKDTree

class KDTree(cKDTree):
    def query(self, queries, k):
        distances, ids = super().query(queries, k + 1)
        if self.n > 1000:  # not in the warm-up
            {fault}
        return distances[:, :k], ids[:, :k]
"""


def report(*arguments, build=BUILD, **options):
    return run(sys.executable, BENCH / "report.py", build, "figures", *arguments, **options)


def records(here, part):
    return json.loads((here / f"figures/{part}.json").read_text())["records"]


def save(here, part, records, device="d"):
    saved = {"device": device, "cores": 16, "scale": 1, "failures": [], "records": records}
    (here / "figures").mkdir(exist_ok=True)
    (here / f"figures/{part}.json").write_text(json.dumps(saved))


def test_one_command_measures_every_part_and_its_json_is_enough(here):
    few = ["--workloads", "uniform3", "survey5", "--dimensions", 2, 3, "--peers", "scipy"]
    tables = report(*TINY, *few).stdout
    parts = [line.split()[1].rstrip(":") for line in tables.splitlines() if line.startswith("## ")]
    assert len(parts) == 13
    assert all(records(here, part) for part in parts)
    assert "The worst step is" in tables
    goals = [line for line in tables.splitlines() if "| ≥ " in line or "| ≤ " in line]
    assert len(goals) == 15
    assert all(goal.endswith(("| yes |", "| no |")) for goal in goals)
    assert [record.get("exact_share") for record in records(here, "peers")][-2:] == [1, 1]

    plots = {file: file.read_bytes() for file in here.glob("figures/*.svg")}
    assert sorted(file.stem for file in plots) == ["dimensions", "latency"]
    for file in plots:
        assert ElementTree.parse(file).getroot().tag.endswith("svg")
        file.unlink()
    assert report("--replay", build="nowhere").stdout == tables
    assert all(file.read_bytes() == drawn for file, drawn in plots.items())


def test_a_run_that_fell_behind_is_listed_but_not_drawn(here):
    def present(*offers):
        run = {"daemon": "default", "workload": "w", "device": "d", "p50_us": 1, "p99_us": 2}
        runs = [
            run | {"offered_per_s": offered, "requests_per_s": 500 * nth}
            for nth, offered in enumerate(offers, 1)
        ]
        save(here, "latency", runs)
        assert report("--replay").stdout.count("| default |") == len(offers)
        return (here / "figures/latency.svg").read_bytes()

    assert present(500, 1000, 1600) == present(500, 1000) != present(500, 1000, 1503)
    assert present(500, 1000, None) == present(500, 1000, 1503)


def test_ceilings_are_shown_for_their_own_device_alone(here):
    found = {"workload": "w", "points": 10**6, "dimensions": 5, "queries": 10**6, "seconds": 1e-3}
    found |= {"queries_per_s": 1e9, "build_seconds": 1.0, "device_bytes": 50 * 10**6}
    found |= {"operations": 6.5e9, "half_operations": 399e9, "lone_seconds": 48e-6}
    found |= {"rotated": False, "tiles_per_query": 5.0, "leaves_per_query": 0.0}
    for device, shown in (("NVIDIA H100 80GB HBM3", True), ("another", False)):
        save(here, "engine", [found], device)
        assert ("| w | 10% | 50% | 5% | 25% |" in report("--replay").stdout) == shown


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("ids[7, k - 1] = ids[7, k]", "at query 7, rank 9, its neighbour is farther than ours"),
        ("os._exit(3)", "pykdtree on uniform3: its process ended with 3"),
    ],
)
def test_a_bad_peer_fails_the_report_and_spares_the_others(here, fault, complaint):
    (here / "pykdtree").mkdir()
    (here / "pykdtree/__init__.py").touch()
    (here / "pykdtree/kdtree.py").write_text(FAKE_PEER.format(fault=fault))
    wanted = ["--workloads", "uniform3", "shoreline", "--peers", "pykdtree", "scipy"]
    env = {"PYTHONPATH": str(here)}
    done = report("peers", *TINY, *wanted, "--shoreline", "absent.nc", env=env, status=1)
    assert complaint in done.stdout
    assert "apt-get install gmt-gshhg-full" in done.stderr
    last = records(here, "peers")[-1]
    assert (last["searcher"], last["exact_share"]) == ("SciPy cKDTree", 1)


@pytest.mark.parametrize(
    ("ours", "theirs", "exact", "outcome"),
    [
        ([0, 1], [2, 0], True, 1),  # a tie, and another order
        ([0, 1], [0, 3], True, "farther than ours"),
        ([0, 1], [0, 3], False, 0),
        ([0, 1], [0, 4], False, "farther than ours"),
        ([0, 3], [0, 1], True, "nearer than ours"),
        ([0, 3], [0, 1], False, "nearer than ours"),
        ([0, 1], [0, 0], False, "its ids repeat"),
        ([0, -1], [0, 1], True, "our ids are not all rows"),
    ],
)
def test_agreement(ours, theirs, exact, outcome):
    points = np.array([[100], [101], [99], [101.001], [102]], "f4")
    arguments = points, points[:1], np.array([ours]), np.array([theirs]), exact
    if isinstance(outcome, str):
        with pytest.raises(MeasurementError, match=outcome):
            check_agreement(*arguments)
    else:
        assert check_agreement(*arguments) == outcome


def test_the_scaling_figures():
    """Each part checks its answers, against a scan or against each other."""
    script = BENCH / "scaling.py"
    printed = run(sys.executable, script, BUILD, "billion", "streaming", *TINY[:4]).stdout
    assert "1,000,000 points of uniform3, which is 3,000,000 values." in printed
    assert "50,000 points of survey10, streamed in" in printed


def test_the_match_figures():
    printed = run(sys.executable, BENCH / "matches.py", BUILD, "--scale", "0.002").stdout
    assert "among 2,000 rows" in printed and "| ± 4 " in printed


def test_the_histogram_figures():
    """It checks each case against NumPy."""
    printed = run(sys.executable, BENCH / "histograms.py", BUILD, "--scale", "0.001").stdout
    assert "300,000 uniform values" in printed and "all values in one of 100 bins" in printed


def test_the_radius_figures():
    """It checks the counts and the lists against the k nearest."""
    words = "--scale", "0.002", "--workloads", "uniform3"
    assert "| uniform3 | " in run(sys.executable, BENCH / "radii.py", BUILD, *words).stdout
