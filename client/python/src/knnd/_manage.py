"""The calls that are one request each."""

from . import _inputs
from ._connection import Connection
from ._pool import only_once
from ._results import Index, index_of


def info(name: str, connection: Connection) -> Index:
    connection.send({"info": {"name": _inputs.index_name(name)}})
    return index_of(connection.receive_last("index"))


def indexes(connection: Connection) -> list[Index]:
    connection.send({"list": {}})
    found = []
    while (reply := connection.receive()).message.more:
        found.append(index_of(reply.body("index")))
    reply.body("done")
    return found


def stats(connection: Connection) -> dict[str, int]:
    connection.send({"stats": {}})
    return {each.name: each.value for each in connection.receive_last("statistics").counters}


def drop(name: str, connection: Connection) -> None:
    connection.send({"drop": {"name": _inputs.index_name(name)}})
    with only_once("the drop may have taken effect"):
        reply = connection.receive()
    reply.body("done")
