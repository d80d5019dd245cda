"""Match indexes, through the protocol."""

import numpy as np
import pytest

import matching
from matching import I64, MATCH, TEXT, TOKENS, ask, load, scan
from placement import on_two, placement_of
from programs import Daemon
from wire import Client, RefusedError

LEAST, MOST = -(2**63), 2**63 - 1
SEGMENT = 32768


def refusal(call, *arguments, **options):
    with pytest.raises(RefusedError) as refused:
        call(*arguments, **options)
    return str(refused.value)


def random_items(random, columns, count):
    lows, spans = random.integers(-6, 6, count), random.integers(0, 4, count)
    chosen, weights = random.integers(0, columns, count), random.integers(1, 9, count)
    return list(zip(lows, lows + spans, chosen, weights, strict=True))


def random_lines(random, count, alphabet, longest):
    return [
        "".join(random.choice(list(alphabet), size)) for size in random.integers(0, longest, count)
    ]


@pytest.fixture
def random():
    return np.random.default_rng(8)


@pytest.mark.parametrize("k", [1, 10, 3000])
def test_a_table_answers_as_a_scan(client, random, k):
    rows = random.integers(-5, 5, (2 * SEGMENT + 5, 6))
    queries = [random_items(random, 6, count) for count in (1, 0, 6, 40, 3)]
    index = load(client, "m", rows)
    assert (index.dtype, index.metric, index.rows, index.keywords) == (
        I64,
        MATCH,
        len(rows),
        rows.size,
    )
    assert ask(client, "m", queries, k) == scan(rows, queries, k)


def test_a_row_scores_an_item_once_however_many_of_its_keywords_fall_in_it(client, random):
    rows = [
        list(zip(random.integers(0, 3, size), random.integers(-5, 5, size), strict=True))
        for size in random.integers(0, 9, SEGMENT + 100)
    ]
    queries = [random_items(random, 3, count) for count in (1, 5, 20)]
    load(client, "m", rows, dimensions=3)
    assert ask(client, "m", queries, 50) == scan(rows, queries, 50)


@pytest.mark.parametrize("top", [17, 255, 256, 65535, 65536, 65537])
def test_a_high_score_leaves_its_neighbours_intact(client, top):
    load(client, "m", np.array([[0, 1], [1, 1], [0, 0], [1, 1], [0, 1]]))
    found = ask(client, "m", [[(1, 1, 0, top - 1), (1, 1, 1, 1)]], 9)
    assert found == [[(1, top), (3, top), (0, 1), (4, 1)]]


def test_the_highest_score_is_that_of_32_bits(client):
    load(client, "m", np.array([[0], [5]]))
    heavy = [(5, 5, 0, 65536)] * 65535
    assert ask(client, "m", [[*heavy, (0, 9, 0, 65535)]], 2) == [[(1, 2**32 - 1), (0, 65535)]]
    why = refusal(ask, client, "m", [[], [*heavy, (0, 9, 0, 65536)]], 2, first_row=10)
    assert why.startswith("LIMIT") and "row 11: its weights add up to 4294967296" in why


def test_values_are_never_rounded(client):
    values = [LEAST, LEAST + 1, -1, 0, 2**53, 2**53 + 1, MOST - 1, MOST]
    load(client, "m", np.array(values)[:, None], labels=values)
    assert ask(client, "m", [[(v, v, 0, 1)] for v in values], 9) == [[(v, 1)] for v in values]
    found = ask(client, "m", [[(LEAST, MOST, 0, 2)]], 9, row_numbers=True)
    assert found == [[(row, 2) for row in range(8)]]


@pytest.mark.parametrize("kind", [I64, TOKENS, TEXT])
def test_nothing_matches_nothing(client, kind):
    nothing, something = ([], [(0, 0, 0, 1)]) if kind == I64 else ("", "zz")
    client.drop_if_present("m")
    assert load(client, "m", [], kind).rows == 0
    assert ask(client, "m", [nothing, something], 3, kind) == [[], []]
    assert ask(client, "m", [], 3, kind) == []
    load(client, "m", [nothing] * 3, kind)
    assert ask(client, "m", [something], 3, kind) == [[]]
    blanks = [(row, 1, 0, True) for row in range(3)] if kind == TEXT else []
    assert ask(client, "m", [nothing], 3, kind) == [blanks]


def test_a_blank_query_finds_nothing_of_the_one_before_it(path):
    load(path, "m", ["a"] * 5000, TOKENS, labels=range(5000))
    assert ask(path, "m", ["a", ""] * 50, 2, TOKENS) == [[(0, 1), (1, 1)], []] * 50


def test_a_large_request_goes_in_slices_and_pieces(client, random):
    rows = random.integers(0, 3, (300, 2))
    queries = [[(low, 2, column, 1 + low)] for low in range(3) for column in range(2)]
    load(client, "m", rows)
    request = matching.start(client, "m", queries * 900, 200)
    assert matching.answers(client, request) == scan(rows, queries, 200) * 900


def test_many_requests_share_batches(client, random):
    rows = random.integers(-5, 5, (500, 4))
    load(client, "m", rows)
    asked = [([random_items(random, 4, nth % 7)], 1 + nth % 13) for nth in range(200)]
    requests = [matching.start(client, "m", *each) for each in asked]
    assert [matching.answers(client, each) for each in requests] == [
        scan(rows, *each) for each in asked
    ]


def test_tokens_are_a_bag(client):
    load(client, "m", ["the cat sat", "the\tthe  cat ", "The Cat", "", "caté the"], TOKENS)
    assert ask(client, "m", ["the the the cat dog", "caté", "dog"], 9, TOKENS) == [
        [(1, 3), (0, 2), (4, 1)],
        [(4, 1)],
        [],
    ]


@pytest.mark.parametrize("gram", [2, 3, 8])
@pytest.mark.parametrize("candidates", [5, 60, 2000])
def test_text_is_reranked_and_only_a_scans_answers_are_called_exact(
    client, random, gram, candidates
):
    lines = random_lines(random, 1500, "abé語😀", 12)
    queries = lines[:5] + random_lines(random, 15, "abé語z", 12)
    assert load(client, "m", lines, TEXT, gram=gram).gram == gram
    found, exact = ask(client, "m", queries, 5, TEXT, candidates=candidates), 0
    for query, answers in zip(queries, found, strict=True):
        assert [each[:3] for each in answers] == matching.reranked(
            lines, query, 5, gram, candidates
        )
        exact += matching.check_exact_flags(lines, query, answers)
    assert 0 < exact < sum(map(len, found))


@pytest.mark.data_only
def test_edit_distances_cross_the_ends_of_words_of_bits(client, random):
    alphabets = "ab", "".join(map(chr, range(0x4E00, 0x4E00 + 127 * 80, 127)))
    sizes = [0, 1, 63, 64, 65, 127, 128, 129, 200]
    lines = ["x" + "".join(random.choice(list(each), n)) for each in alphabets for n in sizes]
    lines += [line[:40] + line[45:] + "b" for line in lines]
    load(client, "m", lines, TEXT)
    queries = [*lines, *(line[:-1] for line in lines if len(line) > 1)]
    for query, found in zip(queries, ask(client, "m", queries, len(lines), TEXT), strict=True):
        assert matching.check_exact_flags(lines, query, found) == len(lines)


def test_one_long_line_does_not_make_every_query_costly(client):
    load(client, "m", ["a" * 4096, *map(str, range(20_000))], TEXT)
    assert ask(client, "m", ["12345"], 1, TEXT, candidates=65536) == [[(12346, 6, 0, True)]]


def test_the_longest_text(client):
    lines = ["ab" * 2048, "b" * 4096]
    load(client, "m", lines, TEXT)
    assert ask(client, "m", ["ab" * 2047 + "a"], 1, TEXT) == [[(0, 4095, 1, True)]]
    assert "row 0: the text has 4097 bytes" in refusal(ask, client, "m", ["a" * 4097], 1, TEXT)


BAD_UPLOADS = {
    "must be I64, TOKENS or TEXT": ([], {"dtype": 1}),
    "must be F32 or F64": ([], {"metric": 0}),
    "periodic box": ([], {"box": [1]}),
    "skips no rows": ([], {"skip_invalid": True}),
    "only text has n-grams": ([], {"gram": 2}),
    "cannot have a coordinate unit": ([], {"kind": TEXT, "coordinate_unit": "km"}),
    "only tokens and text have a case": ([], {"ignore_case": True}),
    "2 to 8 characters, not 1": ([], {"kind": TEXT, "gram": 1}),
    "has 1 dimension, not 2": ([], {"kind": TOKENS, "dimensions": 2}),
    "row 1: the index has columns 0 to 0, so not column 1": ([[], [(1, 5)]], {}),
    "row 1: the text is not UTF-8": ([b"a", b"\xc3", b"\xa9"], {"kind": TOKENS}),
    "row 0: the text has 4097 bytes": (["a" * 4097], {"kind": TEXT}),
    "an int64 for each of 2 rows": (["a", "b"], {"kind": TEXT, "labels": [1]}),
}


@pytest.mark.parametrize("why", BAD_UPLOADS)
def test_a_bad_upload_changes_nothing(client, why):
    rows, options = BAD_UPLOADS[why]
    before = load(client, "m", np.eye(2, dtype=int))
    assert why in refusal(load, client, "m", rows, **options)
    assert client.call(info={"name": "m"}).index == before


BAD_QUERIES = {
    "so not column 2": ([[(0, 0, 2, 1)]], {}),
    "item 1: its low, 1, is above its high, 0": ([[(0, 0, 0, 1), (1, 0, 0, 1)]], {}),
    "from 1 to 65536, not 0": ([[(0, 0, 0, 0)]], {}),
    "from 1 to 65536, not 65537": ([[(0, 0, 0, 65537)]], {}),
    "65537 items": ([[(0, 0, 0, 1)] * 65537], {}),
    "k must be at least 1": ([], {"k": 0}),
    "k is 65537": ([], {"k": 65537}),
    "holds integers, but the queries are of text": (["a"], {"kind": TEXT}),
    "only text has candidates": ([], {"candidates": 5}),
    "the lengths add up to 2": ([[(0, 0, 0, 1)]], {"lengths": b"\2\0\0\0"}),
    "not whole uint32": ([], {"lengths": b"\0"}),
    "was replaced": ([], {"generation": 1}),
}


@pytest.mark.parametrize("why", BAD_QUERIES)
def test_a_bad_query(client, why):
    queries, options = BAD_QUERIES[why]
    load(client, "m", np.eye(2, dtype=int))
    assert why in refusal(ask, client, "m", queries, **{"k": 1} | options)


def test_a_query_that_would_hold_the_device_for_long_is_refused(client):
    load(client, "m", np.arange(SEGMENT)[:, None])
    assert "overlap so much" in refusal(ask, client, "m", [[(0, SEGMENT, 0, 1)] * 9000], 1)
    load(client, "m", ["a" * 4096] * 300, TEXT)
    assert "ask for fewer" in refusal(ask, client, "m", ["a" * 4096], 1, TEXT, candidates=300)


def test_each_kind_of_index_takes_only_its_own_questions(client):
    load(client, "m", np.eye(2, dtype=int))
    client.load("points", np.eye(2))
    assert "is a match index" in refusal(client.query, "m", [[0, 0]], 1)
    assert "is a match index" in refusal(client.histogram, "m", {0: [0, 1]})
    assert "is a euclidean index of points" in refusal(ask, client, "points", [], 1)


def test_the_generation_depends_on_all_that_was_loaded(client):
    loads = [(["a b", "c"], TOKENS), (["a", "b c"], TOKENS), (["a b", "c"], TEXT)]
    loads += [(["a b", "c"], TEXT, [1, 2]), (np.eye(2, dtype=int),), (np.ones((4, 1), int),)]
    first, again = ([load(client, name, *each).generation for each in loads] for name in "mn")
    assert first == again and len(set(first)) == len(loads)


def test_later_releases_must_agree_on_generations(client):
    """Or replicas that were loaded by two releases would seem to differ."""
    named = {"labels": [5, 6], "columns": ["x", "y"]}
    indexes = [
        client.load("m", np.eye(2), box=[3, 4], **named),
        load(client, "m", np.eye(2, dtype=int), **named),
        load(client, "m", ["a b", "c"], TEXT),
    ]
    assert [f"{index.generation:x}" for index in indexes] == [
        "583c01d892a06a19",
        "29f56c06e3ffd4cc",
        "c98e6dc1a530c743",
    ]


def test_it_must_fit_whole_and_gives_its_memory_back(random):
    with Daemon("--device-memory", "1M") as daemon, Client(daemon) as client:
        why = refusal(load, client, "m", random.integers(0, 9, (70_000, 8)))
        assert why.startswith("LIMIT") and "must fit whole" in why
        # Only the build shows how many values are distinct.
        assert "must fit whole" in refusal(load, client, "m", np.arange(100_000)[:, None])
        index = load(client, "m", random.integers(0, 9, (40_000, 8)))
        assert client.stats()["device_bytes"] == index.device_bytes > 640_000
        assert "memory is full" in refusal(load, client, "n", random.integers(0, 9, (40_000, 8)))
        client.call(drop={"name": "m"})
        assert client.stats()["device_bytes"] == client.stats()["host_bytes"] == 0


def test_it_is_replicated_and_outlives_its_daemon(tmp_path, random):
    rows, queries = random.integers(-5, 5, (SEGMENT + 9, 3)), [random_items(random, 3, 5)] * 300
    with on_two("--data-dir", tmp_path) as daemon, Client(daemon) as client:
        before = load(client, "m", rows)
        assert placement_of(before) == ("replicated", 2)
        assert ask(client, "m", queries, 9) == scan(rows, queries[:1], 9) * 300
        daemon.kill()
    with on_two("--data-dir", tmp_path) as daemon, Client(daemon) as client:
        assert client.call(info={"name": "m"}).index == before
        assert ask(client, "m", queries[:1], 9) == scan(rows, queries[:1], 9)
