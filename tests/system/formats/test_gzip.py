"""Large files in gzip, which a thread inflates a block ahead of the reader."""

import gzip

import numpy as np
import pytest

from sample_tables import each_itself, nearest
from writers import npy

BLOCK = 1 << 20
POINTS = np.random.default_rng(3).random((3000, 2))
# Incompressible enough that the file, too, is read in several parts.
FILLER = np.random.default_rng(4).bytes(450 * len(POINTS)).hex()
TEXT = "".join(
    f"𝔸é{FILLER[900 * row :][:900]};{x!r};{y!r}\n" for row, (x, y) in enumerate(POINTS.tolist())
).replace(".", ",")
WHOLE = TEXT.encode()


def members(content, size):
    return b"".join(
        gzip.compress(content[at : at + size], 1) for at in range(0, len(content), size)
    )


VALID = {
    "one member": lambda: gzip.compress(WHOLE, 1),
    "as bgzip": lambda: members(WHOLE, 65280) + gzip.compress(b""),
    "ends with a block": lambda: members(WHOLE.ljust(3 * BLOCK, b"\n"), BLOCK),
    "padded": lambda: members(WHOLE, 999_999) + bytes(2 * BLOCK),
    "UTF-16": lambda: members(TEXT.encode("utf-16"), 999_999),
}


@pytest.mark.parametrize("kind", VALID)
def test_every_row_arrives(daemon, read, kind):
    read(VALID[kind]())
    assert daemon.json("info", "read")["rows"] == len(POINTS)
    assert nearest(daemon, npy(POINTS)) == each_itself(len(POINTS))


def test_late_damage_is_refused(read):
    content = gzip.compress(WHOLE, 1)
    assert "ends within its gzip" in read(content[:-1], status=1)
    assert "gzip data is damaged" in read(content[:-8] + bytes(8), status=1)


def test_a_bad_cell_is_the_only_complaint_though_damage_follows(read):
    content = gzip.compress(WHOLE.replace(b"\n", b"\na;1;?\n", 1), 1)
    said = read(content[:-8] + bytes(8), "--columns", "1,2", status=1)
    assert "line 2" in said
    assert "gzip" not in said
