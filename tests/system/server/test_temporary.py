"""Temporary indexes, in the protocol. tests/python and library/connections.c have the clients."""

import os
import signal
from contextlib import ExitStack

import pytest

from credentials import ADMIN_TOKEN, QUERY_TOKEN, Secrets
from data_folder import contents, resources
from programs import Daemon, eventually
from wire import Client, closing_error, refused

LINE = [(i, 0) for i in range(100)]


class Owner(ExitStack):
    """A connection that keeps a new owner alive, and a client that names it in each request."""

    def __init__(self, daemon, **access):
        super().__init__()
        self.holder, self.client = (self.enter_context(Client(daemon, **access)) for _ in "ab")
        self.holder.owner = self.client.owner = self.id = os.urandom(16)
        self.holder.call(keep_alive={})

    def load(self, name, points):
        return self.client.load(name, points, temporary=True)


@pytest.fixture
def owner(daemon):
    with Owner(daemon) as made:
        yield made


def nearest(client, name):
    return client.query(name, [(1000, 0)], 1).ids[0]


def test_one_name_leads_each_client_to_its_own_index(daemon, owner, client):
    with Owner(daemon) as other:
        assert owner.load("shared", LINE[:3]).temporary
        assert not client.load("shared", LINE[:5]).temporary
        other.load("shared", LINE[:7])
        clients = owner.client, client, other.client
        assert [nearest(each, "shared") for each in clients] == [2, 4, 6]
        client.call(drop={"name": "shared"})
        other.client.call(drop={"name": "shared"})
        assert nearest(owner.client, "shared") == 2
        assert owner.client.call(info={"name": "shared"}).index.temporary


def test_searches_under_way_together_keep_to_their_own_indexes(faulty, device):
    """One loop's open searches of a name share a reference to the index."""
    with Owner(faulty) as owner:
        owner.load("line", LINE[:3])
        client = owner.client
        with device.holding():
            own = client.start_query("line", [(1000, 0)], 1)
            client.owner = None
            public = client.start_query("line", [(1000, 0)], 1)
            client.stats()
        assert [client.answers(each).ids[0] for each in (own, public)] == [2, 99]


def test_nobody_else_reaches_it_and_its_owner_reaches_no_public_index(daemon, owner, client):
    owner.load("private", LINE)
    client.load("public", LINE)
    with Owner(daemon) as other:
        for requester, name in (
            (client, "private"),
            (other.client, "private"),
            (owner.client, "public"),
        ):
            with refused("NOT_FOUND"):
                requester.query(name, [(0, 0)], 1)
            with refused("NOT_FOUND"):
                requester.histogram(name, {0: [0, 1]})
            for kind in "info", "drop":
                with refused("NOT_FOUND"):
                    requester.call(**{kind: {"name": name}})
        assert "private" not in client.names() + other.client.names()
    assert nearest(owner.client, "private") == nearest(client, "public") == 99


def test_it_is_listed_to_its_owner_alone_and_never_stored(tmp_path):
    options = "--data-dir", tmp_path, "--http", "127.0.0.1:0"
    with Daemon(*options) as daemon, Owner(daemon) as owner, Client(daemon) as client:
        for name in "bdf":
            client.load(name, LINE)
        files = contents(tmp_path)
        os.utime(tmp_path, ns=(0, 0))  # even a draft that came and went would change this
        for name in "a", "d", "e-secret", "g":
            owner.load(name, LINE[:2])
        listed = [each.index for each in owner.client.replies(owner.client.send(list={}))[:-1]]
        assert [each.name for each in listed] == ["a", "b", "d", "e-secret", "f", "g"]
        assert [each.points for each in listed] == [2, 100, 2, 2, 100, 2]
        assert client.names() == [*"bdf"]
        assert "secret" not in daemon.get("/metrics")[1]
        assert daemon.metrics()["temporary_indexes"] == client.stats()["temporary_indexes"] == 4
        owner.client.call(drop={"name": "d"})
        assert contents(tmp_path) == files and tmp_path.stat().st_mtime_ns == 0
        daemon.kill()
    with Daemon(*options) as daemon, Client(daemon) as client:
        assert client.names() == [*"bdf"]
        client.owner = owner.id
        with refused("NOT_FOUND", "restarted"):
            client.call(info={"name": "b"})


def test_it_goes_with_its_keeper_and_gives_back_its_room():
    with Daemon("--max-indexes", 2) as daemon, Client(daemon) as client, Owner(daemon) as owner:
        before = resources(client)
        for name in "aba":
            owner.load(name, LINE)
        with refused("LIMIT"):
            owner.load("c", LINE)
        with refused("LIMIT"):
            client.load("a", LINE)
        late = owner.client.upload("b", LINE, temporary=True)
        owner.holder.close()
        eventually(lambda: client.stats()["indexes"] == 0)
        with refused("NOT_FOUND"):
            owner.client.call(upload_commit={"upload": late})
        with refused("NOT_FOUND"):
            owner.client.upload("c", LINE, temporary=True)
        eventually(lambda: resources(client) == before)


def test_a_search_under_way_outlives_the_keeper(faulty, device):
    with Owner(faulty) as owner, Client(faulty) as client:
        before = resources(client)
        owner.load("brief", LINE)
        with device.holding():
            search = owner.client.start_query("brief", [(7, 0)], 1)
            eventually(lambda: device.held == 1)
            owner.holder.owner = None
            owner.holder.call(keep_alive={})
            assert client.stats()["temporary_indexes"] == 0
        assert owner.client.answers(search).ids[0] == 7
        assert resources(client) == before


def test_it_outlasts_idleness_and_its_other_connections(tmp_path):
    file = tmp_path / "knnd.conf"
    file.touch()
    with Daemon("--config", file) as daemon, Owner(daemon) as owner:
        with Client(daemon) as loader:
            loader.owner = owner.id
            loader.load("kept", LINE, temporary=True)
            file.write_text("idle-timeout = 0.2\n")  # too short for a load
            daemon.reload()
            assert "idle-timeout" in closing_error(loader).message
        assert nearest(owner.holder, "kept") == 99


def test_a_server_that_stops_answers_what_it_was_sent(device):
    with Daemon("--max-client-queue", "64K", env=device.env) as daemon, Owner(daemon) as owner:
        owner.load("kept", LINE)
        with device.holding():
            # The last few wait to be read, and find their index only after the holder has gone.
            sent = [owner.client.start_query("kept", [(x, 0)], 1) for x in range(8)]
            eventually(lambda: device.held > 0)
            daemon.process.send_signal(signal.SIGTERM)
            assert "stopping" in closing_error(owner.holder).message
        assert [owner.client.answers(each).ids[0] for each in sent] == [*range(8)]
        owner.close()
        daemon.process.wait()


def test_a_public_load_that_names_an_owner_replaces_its_index_too(owner, client):
    owner.load("promoted", LINE[:3])
    with refused("INVALID"):
        owner.client.load("promoted", [(float("nan"), 0)], skip_invalid=True)
    assert not owner.client.load("promoted", LINE).temporary
    with refused("NOT_FOUND"):
        owner.client.call(info={"name": "promoted"})
    assert nearest(client, "promoted") == 99


def test_it_does_so_even_if_another_client_overtakes_it(faulty, device):
    with Owner(faulty) as owner, Client(faulty) as client:
        client.load("promoted", LINE[:5])
        owner.load("promoted", LINE[:3])
        upload = owner.client.upload("promoted", LINE)
        with device.holding():
            commit = owner.client.send(upload_commit={"upload": upload})
            eventually(lambda: device.held)
            client.call(drop={"name": "promoted"})
        assert owner.client.replies(commit)[0].index.points == len(LINE)
        assert "promoted" not in owner.client.names()


def test_bad_owners(owner, client):
    with refused("INVALID"):
        client.upload("orphan", LINE, temporary=True)
    for client.owner in b"short", bytes(16), bytes(range(17)):
        with refused("INVALID"):
            client.call(list={})
    client.owner = owner.id
    with refused("INVALID"):
        client.call(keep_alive={})
    owner.load("kept", LINE)
    owner.holder.call(keep_alive={})
    assert nearest(client, "kept") == 99


def test_it_takes_an_admin(tmp_path):
    secrets = Secrets(tmp_path)
    with (
        Daemon(*secrets.tokens) as daemon,
        Owner(daemon, token=ADMIN_TOKEN) as owner,
        Client(daemon, token=QUERY_TOKEN) as guest,
    ):
        guest.owner = os.urandom(16)
        with refused("DENIED"):
            guest.call(keep_alive={})
        guest.owner = owner.id
        with refused("DENIED"):
            guest.upload("guest", LINE, temporary=True)
