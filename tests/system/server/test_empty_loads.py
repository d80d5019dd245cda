"""An empty index never replaces one that has points."""

import numpy as np
import pytest

from data_folder import contents, resources
from programs import Daemon, eventually, knn
from wire import Client, refused

POINTS, NOTHING = b"x,y\n0,0\n1,1\n", np.empty((0, 2))
# What was loaded, and then the empty load: their input and options. Last, the cause.
CASES = {
    "failed pipe": (b"ada\ngrace\n", b"", ["--dtype", "text"], "no rows"),
    "header alone": (POINTS, b"x,y\n", [], "no rows"),
    "all skipped": (POINTS, b"x,y\nnan,0\n1,nan\n", ["--skip-invalid"], "every row was skipped"),
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    with Daemon("--data-dir", folder) as running:
        yield running, folder


@pytest.mark.parametrize("case", CASES)
def test_the_old_index_serves_until_it_is_dropped(stored, case):
    (daemon, folder), (full, empty, options, cause) = stored, CASES[case]
    load = "load", "names", "-", *options
    daemon.knn(*load, stdin=full)
    with Client(daemon) as client:
        before = daemon.json("info", "names"), contents(folder), resources(client)
        said = daemon.knn(*load, stdin=empty, status=1).stderr
        assert cause in said and "drop 'names' first" in said
        eventually(lambda: not list(folder.glob(".knnd-draft-*")))
        assert (daemon.json("info", "names"), contents(folder), resources(client)) == before

    daemon.knn("drop", "names")
    for _ in "as a new name", "over an empty index":
        daemon.knn(*load, stdin=empty)
        assert daemon.json("info", "names")["points"] == 0


def test_it_is_judged_at_the_commit(client):
    empty = client.upload("raced", NOTHING)
    client.load("raced", [(1, 1)])
    with refused("INVALID", "drop 'raced' first"):
        client.call(upload_commit={"upload": empty})
    empty = client.upload("raced", NOTHING)
    client.call(drop={"name": "raced"})
    assert client.call(upload_commit={"upload": empty}).index.points == 0


def test_it_does_not_overtake_a_load_that_is_still_building(client):
    client.load("slow", NOTHING)
    points = np.random.default_rng(1).random((200_000, 2))
    uploads = [client.upload("slow", each) for each in (points, NOTHING)]
    full, _ = [client.send(upload_commit={"upload": each}) for each in uploads]
    client.replies(full)
    assert client.call(info={"name": "slow"}).index.points == len(points)


def test_a_refused_file_is_kept(tmp_path):
    (tmp_path / "torn.knnd").write_bytes(b"what is left of an index")
    with Daemon("--data-dir", tmp_path) as daemon:
        said = daemon.knn("load", "torn", "-", stdin=b"x,y\n", status=1).stderr
        assert "refused" in said and "drop 'torn' first" in said
    assert (tmp_path / "torn.knnd").read_bytes() == b"what is left of an index"


@pytest.mark.parametrize("case", CASES)
def test_no_server_takes_what_another_refuses(daemon, stored, case):
    (full, empty, options, cause), other = CASES[case], stored[0]
    name = case.replace(" ", "-")
    other.knn("load", name, "-", *options, stdin=full)
    load = f"--server={daemon.address}", f"--server={other.address}", "load", name, "-", *options
    said = knn(*load, stdin=empty, status=1).stderr
    assert cause in said and other.address in said and "no server was changed" in said
    daemon.knn("info", name, status=1)
    assert other.json("info", name)["points"] == 2

    knn(*load, stdin=full)
    assert daemon.json("info", name)["points"] == 2
