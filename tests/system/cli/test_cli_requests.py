"""What knn asks of a server, and what it makes of replies that a real one seldom gives."""

import io
import math
import struct
from fractions import Fraction

import numpy as np
import pytest

from mock_server import knn_with, lists, packed, pairs, pieces, reply

FULL, IDS, COUNTS, KTH = range(4)


def first_query(line, **options):
    seen = []

    def refuse(request):
        seen.append(request.query)
        return reply(request, error={"code": 2, "message": "seen"})

    assert "seen" in knn_with(refuse, line, status=1, **options).stderr
    return seen[0]


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize(
    ("line", "detail"),
    [
        ("query -k 1", FULL),
        ("query -k 1 --ids-only", IDS),
        ("query -k 1 --out-ids a", IDS),
        ("query -k 1 --out-ids a -o b", FULL),
        ("query -k 1 --out-distances a", FULL),
        ("query -k 1 --kth", KTH),
        ("radius -r 1", FULL),
        ("radius -r 1 --ids-only", IDS),
        ("radius -r 1 --count", COUNTS),
    ],
)
def test_it_asks_for_no_more_than_it_writes(line, detail):
    query = first_query(f"{line} mock --self")
    assert (query.detail, query.with_keys, query.generation) == (detail, False, 5)


def test_a_continued_list_keeps_its_ranks():
    answer = pieces(
        lists([4, 5], continued=True),
        lists([], continued=True),
        lists([6], [7], continued=True),
        lists([8], first_row=1),
    )
    text = knn_with(answer, "radius mock --self -r 9").stdout
    assert text.split()[1:] == ["0,0,4,4", "0,1,5,5", "0,2,6,6", "1,0,7,7", "1,1,8,8"]


def test_pairs_are_summed_in_64_bits():
    requests = []

    def answer(request):
        requests.append(request)
        return pairs(2**40 + 1, 0, below=2**33, above=3)(request)

    queries = io.BytesIO()
    np.save(queries, np.zeros(100_000))
    done = knn_with(answer, "pairs mock - --edges 0.1,1e3,inf", stdin=queries.getvalue())
    many = len(requests)
    assert many > 1
    assert done.stdout == f"low,high,count\n0.1,1000,{many * (2**40 + 1)}\n1000,inf,0\n"
    assert f"{many * 2**33} below, {many * 3} above" in done.stderr


def edges_of(bins):
    data = first_query(f"pairs mock --self --bins {bins}").edges
    return list(struct.unpack(f"{len(data) // 8}d", data))


@pytest.mark.parametrize(
    "bins", ["0:7:10", "0:14:62", "0:1:10", "0.1:0.7:6", "1e-9:2.1e-9:11", "3:1e308:2048"]
)
def test_even_edges_are_the_nearest_numbers(bins):
    low, high, count = map(Fraction, bins.split(":"))
    exact = [float(low + (high - low) * i / count) for i in range(int(count) + 1)]
    edges = edges_of(bins)
    assert (edges[0], edges[-1]) == (exact[0], exact[-1])
    assert edges == (exact if count < 100 else pytest.approx(exact, rel=3e-16))


def test_logarithmic_edges_land_on_round_numbers():
    assert edges_of("0.001:1000:6 --log") == [0.001, 0.01, 0.1, 1, 10, 100, 1000]
    assert edges_of("1:4:4 --log") == [1, math.sqrt(2), 2, math.sqrt(8), 4]


def test_printed_edges_read_back():
    text = knn_with(pairs(*[0] * 20), "pairs mock --self --bins 0.01:10:20 --log").stdout
    table = np.loadtxt(io.StringIO(text), delimiter=",", skiprows=1)
    assert [*table[:, 0], table[-1, 1]] == edges_of("0.01:10:20 --log")


def test_radii_travel_beside_their_rows():
    query = first_query("radius mock - --radius-column r", stdin=b"r,x\n0.1,3\ninf,4\n")
    assert (query.radii, query.coordinates) == (packed("d", 0.1, math.inf), packed("d", 3, 4))
