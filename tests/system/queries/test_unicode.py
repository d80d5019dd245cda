"""Tokens and text are matched in NFC, and with ignore_case whatever their case."""

import shutil
import unicodedata

import numpy as np
import pytest

import matching
from data_folder import contents
from matching import TEXT, TOKENS, ask, load
from programs import SOURCE, Daemon
from wire import Client, RefusedError

pytestmark = pytest.mark.data_only

COMPOSED, DECOMPOSED = "Ren\u00e9e", "Rene\u0301e"
# It triples in NFC.
NOTE = "\U0001d160"
STORED = [DECOMPOSED, "Renee", "", f"{COMPOSED} and {DECOMPOSED} and \u212b", NOTE * 1024]

# Letters, marks of several classes, and characters that NFC or folding treats in some special way.
AWKWARD = (
    "aAeJsS \0\u00c5\u00df\u00e9\u0130\u01f0\u0301\u0307\u030a\u030c\u0323\u0327\u0334\u0344\u0345"
    "\u0390\u03a3\u03b1\u03c2\u0915\u093c\u094d\u0958\u09be\u09c7\u0f71\u0f72\u0f73\u1100\u1161"
    "\u11a7\u11a8\u1e0b\u1e9e\u1fb3\u1fb4\u2000\u212b\uac00\ufb01\U0001d160\U0001f600"
)


def normal(line, ignore_case):
    decomposed = unicodedata.normalize("NFD", line)
    return unicodedata.normalize("NFC", decomposed.casefold() if ignore_case else decomposed)


def nearest(client, name, queries):
    """The id and distance of each one's best answer."""
    return [(found[0][0], found[0][2]) for found in ask(client, name, queries, 1, TEXT)]


@pytest.mark.parametrize("query", [COMPOSED, DECOMPOSED])
@pytest.mark.parametrize("row", [COMPOSED, DECOMPOSED])
def test_both_spellings_are_one_word(client, row, query):
    load(client, "m", ["Renee", row], TEXT)
    assert ask(client, "m", [query], 2, TEXT) == [[(1, 6, 0, True), (0, 4, 1, True)]]
    load(client, "m", ["Renee", row], TOKENS)
    assert ask(client, "m", [query], 2, TOKENS) == [[(1, 1)]]


@pytest.mark.parametrize(("ignore_case", "distances"), [(False, [4, 4, 1]), (True, [0, 0, 1])])
def test_case_counts_unless_it_is_ignored(client, ignore_case, distances):
    index = load(client, "m", [COMPOSED, "Maße"], TEXT, ignore_case=ignore_case)
    assert index.ignore_case == ignore_case
    found = nearest(client, "m", ["RENÉE", "MASSE", "Renee"])
    assert found == list(zip([0, 1, 0], distances, strict=True))


@pytest.mark.parametrize("ignore_case", [False, True])
def test_random_lines_answer_as_their_normal_forms(client, ignore_case):
    random = np.random.default_rng(23)
    picks = [random.integers(0, len(AWKWARD), size) for size in random.integers(0, 9, 5000)]
    lines = ["".join(AWKWARD[at] for at in each) for each in picks]
    forms = [normal(line, ignore_case) for line in lines]
    # A generation is a hash of all the rows.
    indexes = [load(client, "m", each, TOKENS, ignore_case=ignore_case) for each in (forms, lines)]
    assert indexes[0].generation == indexes[1].generation
    for line, found in zip(lines[:5], ask(client, "m", lines[:5], 9, TOKENS), strict=True):
        assert found == matching.best(matching.shared(forms, normal(line, ignore_case), 0), 9)


@pytest.mark.parametrize("ignore_case", [False, True])
def test_every_character_is_stored_in_its_normal_form(tmp_path, ignore_case):
    known = [c for c in map(chr, range(0x30000)) if unicodedata.category(c) not in ("Cn", "Cs")]
    lines = [f"{c} {unicodedata.normalize('NFD', c)}" for c in known]
    with Daemon("--data-dir", tmp_path) as daemon, Client(daemon) as client:
        load(client, "m", lines, TEXT, ignore_case=ignore_case)
    forms = "".join(normal(line, ignore_case) for line in lines)
    assert (tmp_path / "m.knnd").read_bytes().count(forms.encode()) == 1


def test_the_limit_is_on_a_line_as_it_is_given(client):
    load(client, "m", [NOTE * 1024], TEXT)
    assert nearest(client, "m", [NOTE * 1024, NOTE * 1023]) == [(0, 0), (0, 3)]
    with pytest.raises(RefusedError, match="row 0: the text has 4100 bytes"):
        ask(client, "m", [NOTE * 1025], 1, TEXT)


def test_a_long_run_of_marks_is_left_as_it_is_spelt(client):
    """Sorting them takes quadratic time."""
    unsorted = ["a" + "\u0301" * n + "\u0323" * n for n in (15, 16, 500_000)]
    load(client, "m", unsorted, TOKENS)
    assert ask(client, "m", unsorted, 3, TOKENS) == [[(0, 1)], [(1, 1)], [(2, 1)]]
    assert ask(client, "m", [normal(each, False) for each in unsorted[:2]], 3, TOKENS) == [
        [(0, 1)],
        [],
    ]


@pytest.mark.parametrize(
    "bad", [b"\x80", b"\xc3", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xff"]
)
def test_what_is_not_utf8_is_refused(client, bad):
    lines = ["a", DECOMPOSED.encode() + bad]
    load(client, "m", ["a"], TEXT, ignore_case=True)
    with pytest.raises(RefusedError, match="INVALID: row 1: the text is not UTF-8"):
        load(client, "m", lines, TEXT)
    with pytest.raises(RefusedError, match="INVALID: bad query: row 1: the text is not UTF-8"):
        ask(client, "m", lines, 1, TEXT)


def test_points_have_no_case(client):
    with pytest.raises(RefusedError, match="INVALID: only tokens and text have a case"):
        client.load("m", np.eye(2), ignore_case=True)


def test_ignoring_case_changes_the_generation_and_survives_a_restart(tmp_path):
    with Daemon("--data-dir", tmp_path) as daemon, Client(daemon) as client:
        plain = load(client, "m", ["x", "é", NOTE * 1024], TEXT)
        folded = load(client, "m", ["x", "é", NOTE * 1024], TEXT, ignore_case=True)
        assert folded.generation != plain.generation
    with Daemon("--data-dir", tmp_path) as daemon, Client(daemon) as client:
        assert client.call(info={"name": "m"}).index == folded
        assert nearest(client, "m", ["É"]) == [(1, 0)]
        assert "NFC" not in daemon.log


def test_text_that_was_stored_as_it_was_spelt_answers_as_if_loaded_now(tmp_path):
    folder = shutil.copytree(SOURCE / "tests/stored/unnormalised", tmp_path / "data")
    files, queries = contents(folder), [*STORED, COMPOSED, "\u00c5"]
    with Daemon("--data-dir", folder) as daemon, Client(daemon) as client:
        claimed = client.stats()
        assert daemon.log.count("not in NFC") == 2 and contents(folder).items() >= files.items()
        assert nearest(client, "text", [COMPOSED, DECOMPOSED]) == [(10, 0), (10, 0)]
        for name, kind in (("tokens", TOKENS), ("text", TEXT)):
            migrated = ask(client, name, queries, 9, kind)
            load(client, name, STORED, kind, labels=range(10, 15))
            assert migrated == ask(client, name, queries, 9, kind)
        for counter in ("device_bytes", "host_bytes"):
            assert client.stats()[counter] == claimed[counter]


def test_stored_text_without_room_for_its_normal_form_still_serves(tmp_path):
    shutil.copy(SOURCE / "tests/stored/unnormalised/text.knnd", tmp_path)
    with Daemon("--data-dir", tmp_path) as daemon, Client(daemon) as client:
        limit = client.stats()["host_bytes"] - 1
    with Daemon("--data-dir", tmp_path, "--host-memory", limit) as daemon, Client(daemon) as client:
        assert nearest(client, "text", ["Renee"]) == [(11, 0)]
        assert "not in NFC, so its answers may be wrong" in daemon.log


def test_a_load_marks_its_file_so_that_no_start_checks_it_again(tmp_path):
    with Daemon("--data-dir", tmp_path) as daemon, Client(daemon) as client:
        load(client, "m", [DECOMPOSED], TEXT)
    assert (tmp_path / "m.knnd").read_bytes()[96:100] == (1).to_bytes(4, "little")
