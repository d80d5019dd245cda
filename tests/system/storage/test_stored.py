"""Every kind of index, across a restart and from the files that tests/stored keeps."""

import math
import os
import shutil
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

import matching
from data_folder import answer_bytes, is_rotated
from programs import SOURCE, Daemon
from scan import RADIAN, chords, cosine_distances, flat_keys
from wire import REALS, Client

pytestmark = [pytest.mark.data_only, pytest.mark.long]

KEPT = SOURCE / "tests/stored/1"
BOX = (50, math.inf, 30.5)
K = 5


@dataclass
class Kind:
    """As tests/stored/README.md describes it."""

    dtype: str
    metric: str = "euclidean"
    also: str = ""
    rows: int = 100
    columns: int = 3

    @property
    def box(self):
        return BOX if "box" in self.also else ()

    @property
    def names(self):
        return ["x", "δ (deg)", "z"][: self.columns] if "names" in self.also else []

    @property
    def unit(self):
        return "µm" if "unit" in self.also else ""

    def points(self, rows):
        i, j = np.ogrid[:rows, : self.columns]
        values = (31 * i * i + 97 * i * (j + 1) + 389 * j) % 10007 / 70 - 71
        if "skips" in self.also:
            values[1::7] = math.nan
        return values.astype(self.dtype)

    def labels(self, rows):
        return (50 - np.arange(rows) % 100) * 9007199254740993 if "labels" in self.also else None

    def queries(self):
        return np.random.default_rng(5).uniform(-70, 70, (40, self.columns)).astype(self.dtype)

    def load(self, client, name, rows):
        options = {"metric": f"METRIC_{self.metric.upper()}", "skip_invalid": True}
        extras = {"labels": self.labels(rows), "box": self.box, "columns": self.names}
        return client.load(name, self.points(rows), coordinate_unit=self.unit, **options, **extras)

    def distances(self):
        """[query, row], by a plain scan."""
        queries, points = self.queries(), self.points(self.rows)
        if self.metric == "sphere":
            return 2 * np.arcsin(chords(queries[:, None], points) / 2) * RADIAN["UNIT_DEGREES"]
        if self.metric == "cosine":
            return cosine_distances(queries, points)
        keys = flat_keys(queries, points, self.metric, self.box)
        return np.sqrt(keys) if self.metric == "euclidean" else keys


KINDS = {
    "euclidean-f32": Kind("f4", rows=1100, columns=2),
    "euclidean-f64": Kind("f8"),
    "manhattan": Kind("f4", "manhattan"),
    "chebyshev": Kind("f8", "chebyshev"),
    "cosine": Kind("f4", "cosine"),
    "sphere": Kind("f8", "sphere", "names", columns=2),
    "periodic": Kind("f4", also="box"),
    "centred": Kind("f4", also="box"),
    "rotated-f32": Kind("f4", rows=1100, columns=4),
    "rotated-f64": Kind("f8", rows=60, columns=14),
    "labelled": Kind("f4", also="labels"),
    "skipped": Kind("f4", also="skips"),
    "columns": Kind("f4", also="names"),
    "mixed": Kind("f8", "manhattan", "box labels skips names"),
    "unit": Kind("f4", also="names unit"),
    "empty": Kind("f4", rows=0),
    "flat": Kind("f4", "cosine", rows=1100, columns=14),
    "dot": Kind("f8", "dot", "labels skips names unit"),
}
MATCHES = ["match-integers", "match-keywords", "match-tokens", "match-text"]


def replies(client, name, kind, every_question=False):
    queries = kind.queries()
    questions = [(queries, {"k": K, "with_keys": True})]
    if client.call(info={"name": name}).index.rows > 0:
        questions.append((None, {"k": K, "first_row": 7, "own_rows": 50}))
    if every_question:
        questions += [(queries, {"radius": 10}), (queries, {"edges": [0, 0.1, 5, 50]})]
    return [answer_bytes(client.ask(name, points, **options)) for points, options in questions]


def snapshot(client, name):
    """Each further question costs each space a compilation, and reads no other array."""
    answers = replies(client, name, KINDS[name], every_question=name in ("labelled", "mixed"))
    return client.call(info={"name": name}).index, answers


def identities(folder):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.iterdir()}


def test_a_restart_serves_every_kind_as_it_was(tmp_path):
    kinds = {name: kind for name, kind in KINDS.items() if kind.columns <= 3}
    with Daemon("--data-dir", tmp_path) as first, Client(first) as client:
        for name, kind in kinds.items():
            kind.load(client, name, 40_000 if kind.rows else 0)
        Kind("f4", also="labels").load(client, "labelled-but-empty", 0)
        before = {name: snapshot(client, name) for name in kinds}
        names, stats, files = client.names(), client.stats(), identities(tmp_path)
        first.kill()

    with Daemon("--data-dir", tmp_path) as second, Client(second) as client:
        assert client.names() == names
        for counter in ("indexes", "device_bytes", "host_bytes", "refused_files"):
            assert client.stats()[counter] == stats[counter]
        for name in kinds:
            assert snapshot(client, name) == before[name], name
        start, _ = second.log.split("listening on")
        assert start.count("restored ") == len(names) and "loaded " not in second.log
    assert identities(tmp_path) == files


@pytest.mark.portable
def test_a_file_serves_on_another_search_path_without_being_rebuilt(tmp_path):
    """Each daemon adds a file, and serves those of all before it as they were written."""
    kind, answers = KINDS["skipped"], []
    for turn, path in enumerate(["", "vector,rotated", "portable,unrouted,flushed,quantised", ""]):
        env = {"KNND_TEST_PATH": path}
        with Daemon("--data-dir", tmp_path, env=env) as daemon, Client(daemon) as client:
            kind.load(client, str(turn), 5000)
            answers += [replies(client, name, kind) for name in client.names()]
    assert len(answers) == 10 and all(each == answers[0] for each in answers)
    usual, rotated, portable, again = sorted(tmp_path.iterdir())
    assert is_rotated(rotated) and not is_rotated(usual)
    assert usual.read_bytes() == portable.read_bytes() == again.read_bytes()


def test_a_file_does_not_depend_on_the_number_of_cores(tmp_path):
    cores = os.sched_getaffinity(0)
    if len(cores) == 1:
        pytest.skip("needs two cores")
    for name, allowed in (("all", cores), ("one", {min(cores)})):
        confine = partial(os.sched_setaffinity, 0, allowed)
        with Daemon("--data-dir", tmp_path, preexec_fn=confine) as daemon, Client(daemon) as client:
            KINDS["skipped"].load(client, name, 200_000)
    assert (tmp_path / "all.knnd").read_bytes() == (tmp_path / "one.knnd").read_bytes()


@pytest.fixture(scope="module")
def kept_files(tmp_path_factory):
    folder = shutil.copytree(KEPT, tmp_path_factory.mktemp("stored") / "1")
    with Daemon("--data-dir", folder) as daemon, Client(daemon) as client:
        yield client


def test_every_kept_file_is_served(kept_files):
    assert (
        kept_files.names()
        == sorted([*KINDS, *MATCHES])
        == sorted(path.stem for path in KEPT.iterdir())
    )


@pytest.mark.parametrize("name", KINDS)
def test_a_kept_file_answers_as_a_plain_scan(kept_files, name):
    kind = KINDS[name]
    index, labels = kept_files.call(info={"name": name}).index, kind.labels(kind.rows)
    points = np.isfinite(kind.points(kind.rows)[:, 0]).sum()
    assert (index.generation, REALS[index.dtype]) == (0x0123456789ABCDEF, kind.dtype)
    assert (index.rows, index.points, index.dimensions) == (kind.rows, points, kind.columns)
    assert (tuple(index.box), list(index.columns)) == (kind.box, kind.names)
    assert (index.coordinate_unit, index.flat) == (kind.unit, name in ("flat", "dot"))

    table, k = kind.distances(), min(K, points)
    nearest = np.argsort(table, axis=1, kind="stable")[:, :k]
    found = kept_files.query(name, kind.queries(), K, row_numbers=True)
    assert found.counts.tolist() == [k] * len(table)
    assert found.ids.tolist() == nearest.ravel().tolist()
    expected = np.take_along_axis(table, nearest, axis=1).ravel()
    error = 200 * np.finfo(kind.dtype).eps * {"cosine": 1, "dot": 10_000}.get(kind.metric, 100)
    np.testing.assert_allclose(found.distances, expected, rtol=0, atol=error)
    if labels is not None:
        assert (
            kept_files.query(name, kind.queries(), K).labels.tolist() == labels[found.ids].tolist()
        )


def test_the_kept_match_indexes_answer_as_a_plain_scan(kept_files):
    i, j = np.ogrid[:100, :8]
    residues = (31 * i * i + 97 * i * (j + 1) + 389 * j) % 10007
    values = residues % 7 - 3
    queries = [[(-3, 0, 0, 1), (1, 1, 1, 300), (0, 2, 2, 2)]]
    due = matching.scan(values[:, :3], queries, 100)
    labels = Kind("f4", also="labels").labels(100)
    assert matching.ask(kept_files, MATCHES[0], queries, 100) == [
        [(labels[r], s) for r, s in due[0]]
    ]
    sets = [[(j % 3, row[j]) for j in range(i % 9)] for i, row in enumerate(values)]
    assert matching.ask(kept_files, MATCHES[1], queries, 100) == matching.scan(sets, queries, 100)

    lines = ["".join("abcé "[r % 5] for r in row[: i % 9]) for i, row in enumerate(residues)]
    for line in lines[:20]:
        (found,) = matching.ask(kept_files, MATCHES[2], [line], K, matching.TOKENS)
        assert found == matching.best(matching.shared(lines, line, 0), K)
        (found,) = matching.ask(kept_files, MATCHES[3], [line], K, matching.TEXT)
        assert [each[:3] for each in found] == matching.reranked(lines, line, K, 3, 128)
