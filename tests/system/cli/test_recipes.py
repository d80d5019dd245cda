"""The commands of docs/recipes.md, as written there, on small files with known answers."""

import json
import math
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from pytest import approx

import matching
from programs import BUILD, SOURCE, rows_of, run
from writers import las

_, *SECTIONS = re.split(r"^## ", (SOURCE / "docs/recipes.md").read_text(), flags=re.MULTILINE)
ARCSECOND = 1 / 3600
DEGREE = math.radians(6371.0088)  # in kilometres

# Stands in for the model, which would be a download: a line's vector is noise seeded by its number.
FAKE_MODEL = """
import numpy as np

class SentenceTransformer:
    def __init__(self, name):
        pass

    def encode(self, lines):
        seeds = (int(line.removeprefix("meaning ")) for line in lines)
        return np.array([np.random.default_rng(seed).normal(size=384) for seed in seeds], "f4")
"""


@pytest.fixture
def follow(daemon, here):
    """Runs every shell block under the heading with that word, after any replacements."""

    def follow_section(word, *replacements):
        (section,) = (each for each in SECTIONS if word in each.splitlines()[0])
        script = "".join(re.findall(r"^```sh\n(.*?)^```$", section, re.MULTILINE | re.DOTALL))
        for old, new in replacements:
            assert old in script
            script = script.replace(old, new)
        env = {"PATH": f"{BUILD}:{os.environ['PATH']}", "KNND_SERVER": daemon.address}
        run("sh", "-e", "-c", script, env=env)

    return follow_section


def write(name, header, rows):
    Path(name).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")


def results(name):
    return rows_of(Path(name).read_text())


def test_every_recipe_has_a_test():
    assert len(SECTIONS) == 5


def test_cross_matching(follow):
    first = 5_853_498_713_190_525_697  # the same float64 as the ids after it
    stars = [
        (10, 20),
        (10, 20 + 1.2 * ARCSECOND),
        (360 - 0.2 * ARCSECOND, 0),
        (30, 90 - 0.3 * ARCSECOND),
        (200, -60),
    ]
    sources = [
        (10, 20 + 0.7 * ARCSECOND),
        (10, 20 - 1.001 * ARCSECOND),
        (0.3 * ARCSECOND, 0),
        (210, 90 - 0.4 * ARCSECOND),
        (200 + 1.998 * ARCSECOND, -60),  # where an arcsecond of RA is half of one
    ]
    write("gaia.csv", "source_id,ra,dec,mag", [(first + i, *at, 9) for i, at in enumerate(stars)])
    survey = [(f"source {i}", 0.5, dec, ra) for i, (ra, dec) in enumerate(sources)]
    Table(rows=survey, names=["name", "flux", "DEJ2000", "RAJ2000"]).write("survey.fits")
    follow("catalogues")
    matches = [
        (0, 0, first + 1, approx(0.5)),
        (2, 0, first + 2, approx(0.5)),
        (3, 0, first + 3, approx(0.7)),
        (4, 0, first + 4, approx(0.999)),
    ]
    lines = [line.rsplit(",", 2) for line in Path("matches.csv").read_text().splitlines()]
    assert rows_of("\n".join(line[0] for line in lines)) == matches
    assert [line[1:] for line in lines[1:]] == [[f"source {i}", "0.5"] for i, *_ in matches]
    assert results("candidates.csv") == [matches[0], (0, 1, first, approx(0.7)), *matches[1:]]


def test_the_nearest_city(follow):
    cities = [
        (101, '"Eastmost, Isle of"', 0, 179.5),
        (102, "Westerly", 0, -178),
        (103, "Northport", 60, 10),
        (104, "Mirror", 10, 60),
    ]
    write("cities.csv", "geonameid,name,latitude,longitude", cities)
    write("places.csv", "lat,lon", [(0, -179.5), (58, 10), (10, 60), (89, -170)])
    follow("city")
    assert results("nearest.csv") == [
        (0, 0, 101, approx(DEGREE)),
        (1, 0, 103, approx(2 * DEGREE)),
        (2, 0, 104, 0),
        (3, 0, 103, approx(31 * DEGREE)),
    ]


def test_the_graph_of_a_scan(follow):
    """A lattice with steps of 5 cm, in a random order, and then one stray point."""
    cells = np.random.default_rng(13).permutation(np.indices((12, 12, 12)).reshape(3, -1).T)
    cells = np.vstack([cells, (40, 0, 0)])
    Path("scan.las").write_bytes(las(cells * 50, offsets=(515_000, 4_918_000, 2320)))
    follow("scan")

    steps = np.linalg.norm(cells[:, None] - cells, axis=2)
    np.fill_diagonal(steps, math.inf)
    graph, lengths = np.load("graph.npy"), np.load("lengths.npy")
    assert all(len(set(row)) == 6 for row in graph)
    assert np.array_equal(np.take_along_axis(steps, graph, axis=1), np.sort(steps)[:, :6])
    np.testing.assert_allclose(lengths, 0.05 * np.sort(steps)[:, :6], rtol=0, atol=1e-8)

    degrees, edges = (
        np.loadtxt(name, int, delimiter=",", skiprows=1) for name in ("degrees.csv", "edges.csv")
    )
    assert degrees[:, 1].tolist() == (steps == 1).sum(axis=1).tolist()
    assert sorted(edges[:, [0, 2]].tolist()) == np.argwhere(steps == 1).tolist()


def test_misspelt_words(follow):
    follow("misspelt")
    words = Path("/usr/share/dict/american-english").read_text().splitlines()
    typos = Path("typos.txt").read_text().splitlines()
    found = np.loadtxt("guesses.csv", int, delimiter=",", skiprows=1)
    for query, typo in enumerate(typos):
        answers = found[found[:, 0] == query, 2:]
        assert len(answers) == 3 and matching.check_exact_flags(words, typo, answers) > 0
    (printed,) = re.findall(r"^```text\n(.*?)^```$", "".join(SECTIONS), re.MULTILINE | re.DOTALL)
    assert Path("guesses.txt").read_text() == printed


def test_searching_by_meaning(follow):
    """Python finds the stand-in for the model in the current folder."""
    Path("sentence_transformers.py").write_text(FAKE_MODEL)
    entries = [f'{i:08} 03 n 01 word 0 000 | meaning {i}; "an example"  \n' for i in range(5020)]
    Path("data.noun").write_text("".join(["  1 The licence\n", *entries]))
    Path("data.verb").write_text("00000000 29 v 01 word 0 000 | meaning 0  \n")
    follow(
        "meaning",
        ("/usr/share/wordnet/", ""),
        ("python3", sys.executable),
        ("head -n 100000", "head -n 5000"),
        ("tail -n 2000", "tail -n 20"),
    )
    lines = [Path(f"{name}.txt").read_text().splitlines() for name in ("points", "queries")]
    assert sorted(lines[0] + lines[1]) == sorted(f"meaning {i}" for i in range(5020))

    tables = (np.load(f"{name}.npy").astype(float) for name in ("points", "queries"))
    points, queries = (table / np.linalg.norm(table, axis=1, keepdims=True) for table in tables)
    distances = 1 - queries @ points.T
    assert results("similar.csv") == [
        (query, rank, row, approx(distances[query, row], rel=1e-5))
        for query, nearest in enumerate(distances.argsort()[:, :10])
        for rank, row in enumerate(nearest)
    ]
    engine = json.loads(Path("engine.json").read_text())
    assert engine["flat"] and 10 <= engine["candidates_per_query"] < len(points)
