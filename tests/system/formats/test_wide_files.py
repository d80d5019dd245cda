"""Files with as many dimensions as an index takes, and with more."""

import numpy as np
import pytest

from sample_tables import each_itself, nearest, with_header
from writers import fbin, npy, vecs

pytestmark = pytest.mark.data_only

WIDEST = np.random.default_rng(5).integers(-99, 100, (140, 4096)).astype("f4") / 8
LONG_NAME = "an_embedding_of_the_passage_by_a_model_with_a_very_long_name"


def lines(header, line):
    rows = (line.format(",".join(map(str, row))) for row in WIDEST.tolist())
    return "\n".join([*header, *rows]).encode()


FILES = {
    "a.npy": lambda: npy(WIDEST),
    "fortran.npy": lambda: npy(np.asfortranarray(WIDEST)),
    "field.npy": lambda: npy(WIDEST.view([("embedding", "f4", 4096)])[:, 0]),
    "a.fvecs": lambda: vecs(WIDEST),
    "a.fbin": lambda: fbin(WIDEST),
    "bare.csv": lambda: lines([], "{}"),
    "named.csv": lambda: lines(["title," + ",".join(f"e{j}" for j in range(4096))], "text,{}"),
    "cells.csv": lambda: lines([f"title,{LONG_NAME}"], 'text,"[{}]"'),
}


@pytest.mark.parametrize("name", FILES)
def test_the_most_dimensions(daemon, here, name):
    (here / name).write_bytes(FILES[name]())
    daemon.knn("load", "read", name, *["--dtype", "f32"] * name.endswith(".csv"))
    index = daemon.json("info", "read")
    assert (index["points"], index["highest"]) == (len(WIDEST), WIDEST.max(axis=0).tolist())
    assert nearest(daemon, npy(WIDEST)) == each_itself(len(WIDEST))
    found = daemon.knn("query", "read", name, "-k", 1, "--ids-only").stdout.split()[1:]
    assert found == [f"{row},0,{row}" for row in range(len(WIDEST))]


def test_a_histogram_of_every_column(daemon):
    daemon.knn("load", "read", "-", stdin=npy(WIDEST))
    table = daemon.knn("histogram", "read", "--edges", "0,99").stdout.split()[1:]
    assert table == [f"{j},0,99,{count}" for j, count in enumerate((WIDEST >= 0).sum(axis=0))]


def test_one_more_is_refused_before_any_row_is_read(daemon):
    header = with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (9, 4097)}")
    assert "1 to 4096 dimensions" in daemon.knn("load", "read", "-", stdin=header, status=1).stderr


def test_a_table_on_its_side_is_refused_in_the_same_words(daemon):
    table = ",".join(f"e{j}" for j in range(50_000)) + "\n" + ",".join(["1.5"] * 50_000)
    refusal = daemon.knn("load", "read", "-", stdin=table.encode(), status=1).stderr
    assert "1 to 4096 dimensions" in refusal
