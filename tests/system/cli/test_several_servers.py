"""knn load, info and drop with --server repeated."""

import json
import os
import subprocess
import threading
from contextlib import ExitStack

import pytest

from credentials import ADMIN_TOKEN, Secrets
from mock_server import INDEX, Last, Mock, refusal, reply, usual
from programs import BUILD, DEADLINE, Daemon, eventually, knn
from wire import Client

OLD, NEW = b"0,0\n1,1\n", b"0,0\n1,1\n2,2\n"


def naming(servers):
    return [f"--server={getattr(each, 'address', each)}" for each in servers]


def on(servers, line, **options):
    return knn(*naming(servers), *line.split(), **options)


def generations(servers, name="scan"):
    return [each.json("info", name)["generation"] for each in servers]


@pytest.fixture(scope="module")
def daemons():
    with ExitStack() as stack:
        yield [stack.enter_context(Daemon()) for _ in range(3)]


@pytest.fixture
def old(daemons):
    """The generation of "scan", which all of them have."""
    on(daemons, "load scan -", stdin=OLD)
    return generations(daemons)[0]


# ---- Loading ----


def test_each_gets_what_it_would_have_got_alone(daemons):
    """From a pipe, with labels and skipped rows, and in several parts."""
    text = b"".join(b"%d,%d,1\n" % (-i, i) + b"0,nan,0\n" * 999 for i in range(600))
    options = "- --id-column 0 --skip-invalid"
    said = on(daemons, f"load wide {options}", stdin=text).stderr
    on(daemons[:1], f"load alone {options}", stdin=text)
    (alone,) = generations(daemons[:1], "alone")
    assert generations(daemons, "wide") == [alone] * 3
    assert said.splitlines()[1:] == [
        "knn: skipped 599400 invalid rows",
        *(f"knn: {d.address}: loaded wide: 600 x 2 f64, generation {alone}" for d in daemons),
    ]


def test_json_has_an_entry_for_each(daemons):
    loaded = json.loads(on(daemons, "load scan - --json", stdin=NEW).stdout)
    assert loaded == [{"server": each.address} | each.json("info", "scan") for each in daemons]
    assert json.loads(on(daemons, "info scan --json").stdout) == loaded


@pytest.mark.parametrize("kind", ["upload_piece", "upload_commit"])
def test_no_server_waits_for_its_turn(kind):
    meeting = threading.Barrier(2, timeout=DEADLINE)

    def together(request):
        meeting.wait()
        return usual(request)

    with Mock({kind: together}) as one, Mock({kind: together}) as other:
        on([one, other], "load mock -", stdin=b"1\n2\n")
    assert len(one.got(kind)) == len(other.got(kind)) > 0


@pytest.mark.parametrize(
    ("rows", "why"), [(b"0,0\n1,1\n2,1e200\n", "--skip-invalid"), (b"0,0\n1,1\n2\n", "line 3")]
)
def test_bad_data_changes_none_and_is_said_once(daemons, old, rows, why):
    _columns, complaint, last = on(daemons, "load scan -", stdin=rows, status=1).stderr.splitlines()
    assert why in complaint and last == "knn: no server was changed"
    assert generations(daemons) == [old] * 3


@pytest.mark.parametrize("line", ["load scan -", "drop scan"])
def test_an_unreachable_server_changes_none(daemons, old, here, line):
    said = on([*daemons, "unix:none"], line, stdin=NEW, status=1).stderr
    assert "cannot connect to unix:none" in said and "did nothing, because 1 of the 4" in said
    assert generations(daemons) == [old] * 3


def test_a_server_that_refuses_changes_none(daemons, old):
    with Daemon("--anonymous", "query") as strict:
        said = on([*daemons, strict], "load scan -", stdin=NEW, status=1).stderr
        assert [line.split(": ")[1] for line in said.splitlines()[1:]] == [
            strict.address,
            "no server was changed",
        ]
    assert generations(daemons) == [old] * 3


def test_a_server_that_goes_after_its_last_row_changes_none(daemons, old):
    def leave(request):
        return Last(usual(request)) if request.upload_piece.coordinates else usual(request)

    def answer_slowly(request):
        if request.upload_piece.coordinates:
            eventually(lambda: any(piece.coordinates for piece in quick.got("upload_piece")))
        return usual(request)

    with Mock({"upload_piece": leave}) as quick, Mock({"upload_piece": answer_slowly}) as slow:
        said = on([*daemons, quick, slow], "load scan -", stdin=NEW, status=1).stderr
    assert f"{quick.address}: lost the connection" in said and "no server was changed" in said
    assert generations(daemons) == [old] * 3


def test_a_load_that_is_killed_changes_none(daemons, old):
    command = [BUILD / "knn", *naming(daemons), "load", "scan", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as loading:
        loading.stdin.write(b"0.25,0.25\n" * 500_000)
        for daemon in daemons:
            with Client(daemon) as client:
                eventually(lambda client=client: client.stats()["open_uploads"] == 1)
        loading.kill()
    assert generations(daemons) == [old] * 3


def test_a_failed_commit_tells_what_each_has(daemons, old):
    def full(request):
        return refusal("STORAGE", "the disk is full", request.id)

    def missing(request):
        return refusal("NOT_FOUND", "no such index", request.id)

    with (
        Mock({"upload_commit": full}) as keeps,
        Mock({"upload_commit": full, "info": missing}) as lacks,
        Mock({"upload_commit": lambda _: dies.stop_listening()}) as dies,
    ):
        servers = [daemons[0], keeps, lacks, dies]
        done = on(servers, "load scan - --json --retry-time 0", stdin=NEW, status=1)
    (new,) = generations(daemons[:1])
    assert new != old
    for line in [
        f"{keeps.address}: the disk is full",
        f"{dies.address}: lost the connection: the server closed it; the commit may have taken",
        f"{daemons[0].address} now has generation {new}",
        f"{keeps.address} now has generation {INDEX['generation']:016x}",
        f"{lacks.address} now has no index scan",
        f"{dies.address} did not say what it has",
    ]:
        assert line in done.stderr
    assert [(each.get("generation"), "error" in each) for each in json.loads(done.stdout)] == [
        (new, False),
        (f"{INDEX['generation']:016x}", True),
        (None, True),
        (None, True),
    ]


def test_generations_that_differ_fail_a_load():
    later = {"upload_commit": lambda request: reply(request, index=INDEX | {"generation": 6})}
    with Mock({}) as one, Mock(later) as other:
        said = on([one, other], "load mock -", stdin=b"1\n2\n", status=1).stderr
    assert f"{other.address}: loaded mock: 2 x 1 f32, generation {6:016x}" in said
    assert "different generations of mock" in said


def test_a_token_from_a_pipe_serves_all(tmp_path):
    secrets = Secrets(tmp_path)
    guards = [*secrets.tokens, *secrets.tls]
    pipe, writer = os.pipe()
    os.write(writer, ADMIN_TOKEN.encode())
    os.close(writer)
    with open(pipe), Daemon(*guards) as one, Daemon(*guards) as other:
        access = f"--token-file /dev/fd/{pipe} --tls-ca {secrets.authority.certificate}"
        on([one, other], f"load scan - {access}", stdin=NEW, pass_fds=[pipe])
        one.await_log("loaded scan")
        other.await_log("loaded scan")


def test_a_unix_socket_does_not_turn_tls_off_for_the_rest(here, authority):
    with Mock({}) as plain:
        env = {"KNND_TLS_CA": str(authority.certificate)}
        said = on(["unix:socket", plain], "drop mock --timeout 0.5", env=env, status=1).stderr
    assert "never speaks TLS" in said and plain.got("hello") == []


# ---- Comparing and dropping ----


def test_info_compares_them(daemons, old):
    def table(status):
        done = on(daemons, "info scan", status=status)
        return [line.split() for line in done.stdout.splitlines()[1:]], done.stderr

    a, b, c = (each.address for each in daemons)
    assert table(0) == ([[a, "2", old], [b, "2", old], [c, "2", old]], "")
    on([c], "load scan -", stdin=NEW)
    rows, said = table(1)
    assert rows[2] == [c, "3", *generations(daemons[2:])] and "different generations" in said
    on([c], "drop scan")
    rows, said = table(1)
    assert rows == [[a, "2", old], [b, "2", old]] and said.startswith(f"knn: {c}: ")


def test_a_drop_goes_on_past_a_server_that_lacks_the_index(daemons, old):
    a, b, c = (each.address for each in daemons)
    assert on([a, b], "drop scan").stderr == f"knn: {a}: dropped scan\nknn: {b}: dropped scan\n"
    first, last = json.loads(on([a, c], "drop scan --json", status=1).stdout)
    assert (set(first), last) == ({"server", "error"}, {"server": c, "dropped": "scan"})
    on([c], "info scan", status=1)


@pytest.mark.parametrize(
    "line",
    [
        "list",
        "stats",
        "query a b -k 1",
        "radius a b -r 1",
        "pairs a b --edges 0,1",
        "bench a b -k 1",
    ],
)
def test_other_commands_take_one_server(line):
    assert "more than one --server" in on(["unix:a", "unix:b"], line, status=2).stderr


def test_bad_lists_of_servers():
    assert "given twice" in on(["unix:a", "unix:b", "unix:a"], "drop a", status=2).stderr
    assert "at most 256" in on([f"unix:{n}" for n in range(257)], "drop a", status=2).stderr
