"""The schema, the codec against stock protobuf, and the protocol's page against knnd."""

import runpy
import socket
import struct

import numpy as np
import pytest

import knnd
from knnd import _codec, _errors
from knnd._schema import ENUMS
from programs import DEADLINE, SOURCE
from wire import Reply, Request


def test_the_schema_is_what_its_generator_writes_now():
    generator = runpy.run_path(SOURCE / "client/python/generate_schema.py")
    assert generator["OUTPUT"].read_text() == generator["generate"](), (
        "_schema.py is stale: run client/python/generate_schema.py"
    )


def test_every_unit_has_a_name_and_every_code_an_exception():
    assert [0, *_codec.UNITS.values()] == list(ENUMS["Unit"].values())
    for name, code in ENUMS["Code"].items():
        expected = "Error" if code == 0 else f"{name.title().replace('_', '')}Error"
        assert type(_errors.server_error(code, "", False)) is getattr(knnd, expected)


@pytest.mark.parametrize("size", [0, 5, 100_000])
def test_stock_protobuf_reads_what_it_writes(size):
    values = np.arange(size, dtype="f8")
    query = {"name": "é", "generation": 2**64 - 1, "radius": 0.0, "first_row": 2**40}
    parts = _codec.encode("Request", {"id": 300, "query": {"coordinates": values} | query})
    expected = Request(id=300, query={"coordinates": values.tobytes()} | query)
    assert Request.FromString(b"".join(parts)) == expected
    assert any(np.shares_memory(part, values) for part in parts) == (size == 100_000)


def test_no_part_is_empty_whatever_the_sizes_of_the_arrays(random):
    limit = _codec.MIN_BORROWED_BYTES
    data = random.bytes(2 * limit)
    sizes = [0, 1, *range(limit // 2 - 16, limit // 2), *range(limit - 32, limit + 2), 2 * limit]
    for _ in range(1000):
        names = random.permutation(["coordinates", "labels", "lengths", "columns"])
        piece = {name: data[: random.choice(sizes)] for name in names[: random.integers(5)]}
        fields = {"id": 300, "upload_piece": {"upload": 2, **piece}}
        parts = _codec.encode("Request", fields)
        assert 0 not in map(len, parts)
        assert Request.FromString(b"".join(parts)) == Request(**fields)


def test_it_reads_what_stock_protobuf_writes_and_ignores_the_unknown():
    index = {"name": "n", "generation": 2**63, "columns": ["a", "é"], "box": [1.5, np.inf]}
    unknown = b"\xf8\x01\x81\x01" + b"\xf9\x01" + bytes(8) + b"\xfa\x01\x02ab" + b"\xfd\x01abcd"
    data = unknown + Reply(id=7, index=index).SerializeToString() + unknown
    reply = _codec.decode("Reply", memoryview(data))
    assert (reply.id, reply.more, reply.error, reply.index.points) == (7, False, None, 0)
    assert {name: getattr(reply.index, name) for name in index} == index


def test_damage_is_only_ever_a_protocol_error(random):
    sound = Reply(id=7, index={"name": "n", "generation": 9, "box": [1, 2]}).SerializeToString()
    refused = 0
    for _ in range(3000):
        data = bytearray(sound[: random.integers(1, len(sound) + 1)])
        data[random.integers(len(data))] = random.integers(256)
        try:
            _codec.decode("Reply", memoryview(data))
        except knnd.ProtocolError:
            refused += 1
    assert 0 < refused < 3000


def test_the_protocols_page_is_enough_with_stock_protobuf_and_a_socket(daemon):
    points, probe = struct.pack("<6d", 0, 0, 3, 4, 6, 8), struct.pack("<2d", 6, 8)
    query = {"name": "stock", "k": 2, "dtype": "DTYPE_F64", "dimensions": 2, "coordinates": probe}
    host, port = daemon.address.split(":")
    with socket.create_connection((host, port), DEADLINE) as link, link.makefile("rb") as stream:

        def exchange(*requests):
            for data in (request.SerializeToString() for request in requests):
                link.sendall(struct.pack("<I", len(data)) + data)
            frames = [stream.read(*struct.unpack("<I", stream.read(4))) for _ in requests]
            return {reply.id: reply for reply in map(Reply.FromString, frames)}

        loading = exchange(
            Request(id=1, hello={"protocol": 1}),
            Request(id=2, upload_begin={"name": "stock", "dtype": "DTYPE_F64", "dimensions": 2}),
            Request(id=3, upload_piece={"upload": 2, "coordinates": points}),
            Request(id=4, upload_commit={"upload": 2}),
        )
        generation = loading[4].index.generation
        asking = exchange(
            Request(id=5, query=query | {"generation": generation}),
            Request(id=6, query=query | {"generation": generation ^ 1}),
        )
    assert loading[1].welcome.admin and loading[4].index.points == 3
    found = asking[5].neighbours
    assert struct.unpack("<I2I2d", found.counts + found.ids + found.distances) == (2, 2, 1, 0, 5)
    assert asking[6].error.code == ENUMS["Code"]["stale"]
