"""The calls that are one request each."""

from functools import partial

from . import _inputs
from ._connection import Connection
from ._errors import NotFoundError
from ._patience import Patience
from ._pool import Pool, only_once
from ._results import Index, index_of


def info(pool: Pool, patience: Patience, name: str) -> Index:
    name = _inputs.index_name(name)
    return pool.persist(patience, partial(_info, name), pool.temporaries.get(name))


def _info(name: str, connection: Connection) -> Index:
    connection.send({"info": {"name": name}})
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


def drop(pool: Pool, patience: Patience, name: str) -> None:
    name = _inputs.index_name(name)
    if (owner := pool.temporaries.get(name)) is None:
        pool.persist(patience, partial(_drop, name))
        return
    try:
        pool.persist(patience, partial(_drop, name), owner)
    except NotFoundError:
        pool.temporaries.pop(name, None)
        raise
    pool.temporaries.pop(name, None)


def _drop(name: str, connection: Connection) -> None:
    connection.send({"drop": {"name": name}})
    with only_once("the drop may have taken effect"):
        reply = connection.receive()
    reply.body("done")
