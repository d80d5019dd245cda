"""What tests of the data folder share: indexes that can be told apart, and a look at the disk."""

import re
import struct

import numpy as np

from wire import RefusedError

BLOCK = 262_144


def points_of(version, rows):
    return np.random.default_rng(version).random((rows, 3), "f4")


def upload(client, name, version, rows=2000, **options):
    """Send an index that says which version it is, and return the id of its commit."""
    columns = ["x", "y", str(version)]
    begun = client.upload(name, points_of(version, rows), columns=columns, **options)
    return client.send(upload_commit={"upload": begun})


def load(client, name, version, rows=2000, **options):
    return client.replies(upload(client, name, version, rows, **options))[-1].index


def drop(client, name):
    client.call(drop={"name": name})


def served(client, name):
    """The version of the index, once every point of it has been found; or None if there is none."""
    try:
        index = client.call(info={"name": name}).index
    except RefusedError as refusal:
        if refusal.code == "NOT_FOUND":
            return None
        raise
    version = int(index.columns[2])
    points = points_of(version, index.rows)
    found = client.query(name, points, 1, generation=index.generation, row_numbers=True)
    assert np.array_equal(found.ids, np.arange(index.rows)) and not found.distances.any()
    return version


def answer_bytes(answer):
    """The bytes of its arrays and generation. How it is cut into pieces depends on the timing."""
    fields = vars(answer).items()
    return tuple(np.asarray(value).tobytes() for name, value in fields if name != "pieces")


def stored(path):
    """The version in a file, or None if there is no file. It must be of its full length."""
    if not path.exists():
        return None
    content = path.read_bytes()
    assert is_complete(content)
    return int(re.search(rb"x\0y\0(\d+)", content)[1])


def is_complete(content):
    if len(content) < 128:
        return False
    (size,) = struct.unpack_from("<Q", content, 16)
    return len(content) == size + 8 * -(-size // BLOCK)


def is_rotated(path):
    return bool(struct.unpack_from("<I", path.read_bytes(), 60)[0] & 2)


def drafts(folder):
    return list(folder.glob(".knnd-draft-*"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def resources(client):
    """The counters that a failed or undone change must give back."""
    stats = client.stats()
    return {name: stats[name] for name in ("indexes", "device_bytes", "host_bytes", "open_uploads")}
