"""The benchmarks' report, at a scale where its figures mean nothing."""

import json
import re
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from jobs import JOBS
from launcher import MeasurementError
from peers import check_agreement
from programs import BUILD, SOURCE, run

BENCH = SOURCE / "tests/bench"
TINY = ["--scale", 0.001, "--seconds", 0.05, "--timeout", 300]

pytestmark = [pytest.mark.unsanitized, pytest.mark.long]

# Stands in for jz-tree. It dies in a build, and is wrong about points outside the unit cube.
FAKE_JZ_TREE = """
import os
from types import SimpleNamespace as Names
from scipy.spatial import cKDTree

def search(part, k, part_query=None):
    distances, ids = cKDTree(part).query(part if part_query is None else part_query, k)
    return distances * (1.0001 if part.max() > 1 else 1), ids

knn = Names(knn=Names(jit=search))
config = Names(KNNConfig=lambda: os._exit(3))
"""

# Stands in for pykdtree, and does to SciPy's ids what it is told.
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

# Stand in for PyTorch on a GPU, and for FlashLib, which here cannot take one query alone.
FAKE_TORCH = """
from types import SimpleNamespace
import numpy as np

class Tensor(np.ndarray):
    def to(self, device="cpu"): return self
    def half(self): return self.astype(np.float16)
    cpu = numpy = to

cuda = SimpleNamespace(is_available=lambda: True, synchronize=lambda: None)
def from_numpy(table): return table.view(Tensor)
"""
FAKE_FLASHLIB = """
def flash_knn(x, c, k):
    assert x.dtype == c.dtype == "float16"
    if len(x) == 1:
        raise RuntimeError("out of resources")
    x, c = x.astype("float32"), c.astype("float32")
    return None, ((c * c).sum(axis=1) - 2 * x @ c.T).argsort()[:, :k]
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
    tables = report(*TINY, *few, "--jobs", "build", "lone").stdout
    parts = [line.split()[1].rstrip(":") for line in tables.splitlines() if line.startswith("## ")]
    assert len(parts) == 15
    assert [part for part in parts if not records(here, part)] == ["embeddings"]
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


def test_the_embeddings_lose_one_figure_to_a_failure_of_flashlib(here):
    (here / "torch.py").write_text(FAKE_TORCH)
    (here / "flashlib.py").write_text(FAKE_FLASHLIB)
    env = {"PYTHONPATH": str(here)}
    tables = report("embeddings", *TINY, "--workloads", "embed768", env=env, status=1).stdout
    assert [line for line in tables.splitlines() if line.startswith("**Failed:**")] == [
        "**Failed:** FlashLib on one query of embed768: RuntimeError: out of resources"
    ]
    assert len(re.findall(r"\| [≥≤] [\d,.]+ \| (?:yes|no) \|", tables)) == 11
    theirs, *ours = records(here, "embeddings")
    assert theirs["checked"] == 20 and theirs["exact_share"] >= theirs["same_share"] > 0.8
    assert len(ours) == 14
    assert report("--replay", build="nowhere", status=1).stdout == tables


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
    found |= {"build_scratch_bytes": 0, "flat": False, "int8_operations": 0}
    found |= {"rotated": False, "tiles_per_query": 5.0, "leaves_per_query": 0.0}
    flat = found | {"workload": "f", "flat": True, "dimensions": 72, "queries": 1000}
    flat |= {"half_operations": 0, "int8_operations": 395.8e9, "candidates_per_query": 270.0}
    rows = "| w | 10% | 50% | 0% | 5% | 25% |\n| f | 10% | 0% | 20% | 5% | 75% |"
    for device, shown in (("NVIDIA H100 80GB HBM3", True), ("another", False)):
        save(here, "engine", [found, flat], device)
        assert (rows in report("--replay").stdout) == shown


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


def test_agreement_allows_for_float16_and_no_more():
    points = np.array([[1], [2], [2.001], [2.1]], "f4")
    arguments, float16 = (points, points[:1], np.array([[0, 1]])), 2.0**-11
    assert check_agreement(*arguments, np.array([[0, 2]]), False, float16) == 0
    for theirs, roundoff in (([0, 2], 0), ([0, 3], float16)):
        with pytest.raises(MeasurementError, match="farther than ours"):
            check_agreement(*arguments, np.array([theirs]), False, roundoff)


def jobs(*arguments, **options):
    """Returns the cells of each row, by its label."""
    done = run(sys.executable, BENCH / "jobs.py", BUILD, *TINY, *arguments, **options)
    rows = [line[2:-2].split(" | ") for line in done.stdout.splitlines() if line.startswith("| ")]
    return {label: cells for label, _, *cells in rows[1:]}, done.stderr


def test_the_whole_jobs():
    """Each checks its answers against a scan."""
    wanted = list(JOBS)
    rows, _ = jobs(*wanted)
    assert len(rows) == len(wanted) + 1
    assert all(float(cells[0].replace(",", "")) >= 0 for cells in rows.values())
    assert all(rows[JOBS["numpy"].label][:4])


def test_a_failure_of_jz_tree_costs_only_its_own_figure(here):
    (here / "jax.py").write_text("device_put = block_until_ready = lambda value: value")
    (here / "jztree.py").write_text(FAKE_JZ_TREE)
    wanted = "build", "queries", "queries-scan", "numpy"
    rows, complaints = jobs(*wanted, env={"PYTHONPATH": str(here)}, status=1)
    build, queries, scan, graph = (cells[-1] for cells in rows.values())
    assert (build, scan) == ("failed", "disagrees")
    assert float(queries) > 0 and float(graph) > 0
    assert "jz-tree on build: its process ended with 3" in complaints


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
