"""What a release has promised, as tests/pinned records it."""

import json
import re

import pytest

import recording
from programs import BUILD, SOURCE, Daemon, options_in_help, run
from wire import SCHEMA, Client

PINNED = SOURCE / "tests/pinned"
HEADER = SOURCE / "client/include/knnd.h"


def assert_same(recorded, found):
    assert not recorded - found, "these are promised"
    assert not found - recorded, "add these to tests/pinned"


# ---- libknnd ----


def test_the_header_agrees_with_every_recorded_declaration():
    done = run("cc", "-std=c11", "-fsyntax-only", "-I", HEADER.parent, "-xc", PINNED / "libknnd.h")
    assert done.stderr == ""


def test_the_library_exports_the_recorded_functions_alone():
    listed = run("nm", "--dynamic", "--defined-only", BUILD / "client/libknnd.so.1").stdout
    exported = {line.split()[-1] for line in listed.splitlines()}
    declared = re.findall(
        r"^(?!typedef)\w.*?(knnd_\w+)\(", (PINNED / "libknnd.h").read_text(), re.M
    )
    assert_same(set(declared), exported)


def test_every_constant_is_recorded():
    pinned = re.findall(r"SAME\((KNND_\w+),", (PINNED / "libknnd.h").read_text())
    assert_same(set(pinned), set(re.findall(r"(KNND_\w+) = ", HEADER.read_text())))


# ---- Names ----


def describe_field(message, field):
    words = [f"{message.name}.{field.name}", field.number]
    words += ["repeated"] * (field.label == field.LABEL_REPEATED)
    words.append(field.type_name or field.Type.Name(field.type).removeprefix("TYPE_").lower())
    if field.HasField("oneof_index"):
        words += ["in", message.oneof_decl[field.oneof_index].name]
    return " ".join(map(str, words))


def schema_names():
    (file,) = SCHEMA.file
    return {
        "field": {describe_field(each, one) for each in file.message_type for one in each.field},
        "value": {f"{one.name} {one.number}" for each in file.enum_type for one in each.value},
    }


def program_names():
    usages = re.findall(r"^  ([a-z].*?)(?:  |$)", run(BUILD / "knn", "--help").stdout, re.M)
    commands = {usage.split()[0] for usage in ", ".join(usages).split(", ")}
    return {"command": commands} | {name: options_in_help(name) for name in ("knn", "knnd")}


def daemon_names(folder, authority):
    (folder / "points").write_text("1,2,3\n4,5,6\n")
    routes = re.findall(r'"(/\w+)"', (SOURCE / "daemon/server/net/http.c").read_text())
    identity = authority.server()
    tls = ["--tls-certificate", identity.certificate, "--tls-key", identity.key]
    places = ["--listen", f"unix:{folder}/socket", "--listen", "127.0.0.1:0"]
    with Daemon(*places, *tls, "--http", "127.0.0.1:0", bare=True) as daemon:
        daemon.knn("load", "points", folder / "points")
        daemon.knn("load", "text", folder / "points", "--dtype", "text")
        bench = daemon.json("bench", "points", folder / "points", "-k", 1, "--seconds", 0.1)
        return {
            "stats": set(daemon.json("stats")),
            "info": set(daemon.json("info", "text")),
            "bench": set(bench),
            "metric": {re.sub(r'="(\\.|[^"])*"', "", name) for name in daemon.metrics()},
            "route": {at for at in routes if daemon.get(at)[0] == 200},
        }


def test_every_name_is_kept_and_recorded(tmp_path, authority):
    found = schema_names() | program_names() | daemon_names(tmp_path, authority)
    lines = {f"{kind} {name}" for kind, names in found.items() for name in names}
    assert_same(set((PINNED / "names.txt").read_text().splitlines()), lines)


# ---- The protocol ----


@pytest.mark.parametrize("name", sorted(each.stem for each in PINNED.glob("*.jsonl")))
@pytest.mark.data_only
def test_a_recorded_conversation_goes_the_same_way(name):
    turns = recording.read(PINNED / f"{name}.jsonl")
    assert turns
    with Daemon() as daemon, Client(daemon, greet=False) as client:
        for request, replies in ((turn["request"], turn["replies"]) for turn in turns):
            found = recording.exchange(client, request)
            assert recording.only_like(replies, found) == replies, json.dumps(request)
