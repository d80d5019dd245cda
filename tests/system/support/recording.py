"""Requests and replies as lines of JSON. Run it to record the replies that a file of them lacks."""

import base64
import json
import sys
from pathlib import Path

from google.protobuf import json_format
from google.protobuf.message import Message

from programs import Daemon
from wire import Client, Request, framed

# These tell of the server, the moment or the wording, and so may differ.
FREE = {
    "knnd.Reply.more",
    "knnd.Error.message",
    "knnd.Statistics.counters",
    "knnd.Welcome.instance",
    "knnd.Welcome.max_region",
    *(f"knnd.Welcome.{each}" for each in ("version", "device", "gpu", "max_frame", "max_k")),
    *(f"knnd.Index.{each}" for each in ("device_bytes", "placement", "devices", "chunks", "flat")),
    *(f"knnd.{each}.streamed" for each in ("Neighbours", "Pairs")),
}


def plain(value):
    """As JSON holds it, with the fields that are zero too."""
    if isinstance(value, Message):
        return {
            field.name: plain(getattr(value, field.name))
            for field in value.DESCRIPTOR.fields
            if field.full_name not in FREE
            and (field.containing_oneof is None or value.HasField(field.name))
        }
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value if isinstance(value, str | int | float) else [plain(each) for each in value]


def merged(replies):
    """A server may cut a search's answers anywhere, so its pieces count as one."""
    kind = replies[0].WhichOneof("body")
    if kind not in ("neighbours", "matches"):
        return replies
    whole = getattr(replies[0], kind)
    for reply in replies[1:]:
        for field, value in getattr(reply, kind).ListFields():
            if isinstance(value, bytes):
                setattr(whole, field.name, getattr(whole, field.name) + value)
    return replies[:1]


def exchange(client, request):
    client.socket.sendall(framed(json_format.ParseDict(request, Request()).SerializeToString()))
    replies = [client.next_reply()]
    while replies[-1].more:
        replies.append(client.next_reply())
    return plain(merged(replies))


def only_like(recorded, found):
    """What was found, less the fields that have been added since the recording."""
    if isinstance(recorded, dict) and isinstance(found, dict):
        return {name: only_like(recorded[name], found.get(name)) for name in recorded}
    if isinstance(recorded, list) and isinstance(found, list) and len(recorded) == len(found):
        return [only_like(*pair) for pair in zip(recorded, found, strict=True)]
    return found


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def record(path):
    turns = read(path)
    with Daemon() as daemon, Client(daemon, greet=False) as client:
        for turn in turns:
            turn.setdefault("replies", exchange(client, turn["request"]))
    path.write_text("".join(json.dumps(turn, separators=(",", ":")) + "\n" for turn in turns))


if __name__ == "__main__":
    record(Path(sys.argv[1]))
