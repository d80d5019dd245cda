"""Binary files that knn must refuse."""

import gzip
import re
import struct

import numpy as np
import pytest

from sample_tables import CLOUD, EXPECTED, POINTS, VERTICES, nearest, with_header
from writers import fbin, fits, las, npy, ply, vecs

pytestmark = pytest.mark.data_only


def patched(content, at, form, *values):
    return content[:at] + struct.pack(form, *values) + content[at + struct.calcsize(form) :]


def claiming(shape):
    return with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}", bytes(256))


FEW = VERTICES[:200]
LAS, LAS_14 = las(CLOUD[:3]), las(CLOUD[:3], minor=4, trailer=bytes(60))
WHOLE = {
    "a.npy": npy(FEW),
    "a.las": LAS,
    "b.las": LAS_14,
    "a.ply": ply(FEW, "binary_big_endian", 5),
    "a.fits": fits(FEW),
    "a.fbin": fbin(np.ones((3, 2), "f4")),
    "a.npy.gz": gzip.compress(npy(FEW)),
    "a.las.gz": gzip.compress(LAS_14),
}


@pytest.mark.parametrize("name", WHOLE)
def test_a_truncated_file_is_refused(read, name):
    content = WHOLE[name]
    for size in (0, 3, 7, len(content) // 3, len(content) // 2, len(content) - 1):
        assert "truncated" in read(content[:size], name=name, status=1)


def with_count(content, key, count):
    """Its header then claims that in place of 200."""
    return re.sub(
        key + rb"( *)200", lambda found: key + found[1] + b"%3d" % count, content, count=1
    )


REFUSED = {
    "wraps at 32 bits": (claiming((2**26 + 1, 64)), "size"),
    "wraps at 64 bits": (claiming((2**58 + 1, 64)), "wrong size"),
    "truncated in Fortran order": (npy(np.asfortranarray(POINTS))[:-1], "it holds fewer"),
    "too long": (npy(POINTS) + bytes(8), "wrong size: it holds more"),
    "damaged header": (with_header("{'descr': '<f4', 'shape': (-1,)}"), "header is damaged"),
    "endless nesting": (with_header("{'descr': " + "[('a', " * 5000), "header is damaged"),
    "future version": (b"\x93NUMPY\x04\x00" + bytes(99), "version 4"),
    "three axes": (npy(np.zeros((2, 2, 2))), "3 axes"),
    "two axes of records": (npy(np.zeros((2, 2), "f4,f4")), "2 axes; reshape it to one"),
    "no axes": (npy(np.float64(1)), "0 axes"),
    "no columns": (npy(np.zeros((2, 0))), "0 columns"),
    "too many columns": (npy(np.zeros((2, 4097))), "1 to 4096 dimensions"),
    "complex": (npy(np.zeros((2, 2), "c8")), "real numbers"),
    "objects": (npy(np.zeros(2, "f4,O")), "Python objects"),
    "LAS 2": (patched(LAS, 24, "B", 2), "LAS 2.2, not"),
    "LAS, too many": (patched(LAS, 107, "<I", 4), "holds fewer"),
    "LAS, too few": (patched(LAS, 107, "<I", 0), "holds more"),
    "LAS, too many before records": (patched(patched(LAS_14, 107, "<I", 0), 247, "<Q", 4), "fewer"),
    "LAS, two counts": (patched(LAS_14, 107, "<I", 2), "counts of points differ"),
    "LAS, short points": (patched(LAS, 105, "<H", 19), "too short"),
    "LAS, unknown points": (patched(LAS, 104, "B", 11), "format is unknown"),
    "LAS, early points": (patched(LAS, 96, "<I", 100), "within itself"),
    "LAS, no scale": (patched(LAS, 139, "<d", 0), "a scale is 0"),
    "PLY, too many": (with_count(WHOLE["a.ply"], b"vertex", 201), "truncated|damaged"),
    "PLY, too few": (with_count(WHOLE["a.ply"], b"vertex", 199), "truncated|damaged"),
    "ASCII, too many": (with_count(ply(FEW, "ascii", 5), b"vertex", 201), "last of the 5 of"),
    "ASCII, too few": (with_count(ply(FEW, "ascii"), b"vertex", 199), "holds more"),
    "ASCII, short": (ply(FEW, "ascii").rsplit(b" ", 1)[0], "line 211: it does not have"),
    "ASCII, bad value": (ply(FEW, "ascii")[:-1] + b"x", "line 211, y: .* not a number"),
    "PLY, bad type": (WHOLE["a.ply"].replace(b"double", b"real"), "line 7: 'property real x'"),
    "PLY, no vertices": (WHOLE["a.ply"].replace(b"t vertex", b"t point"), "no element 'vertex'"),
    "FITS, too many": (with_count(fits(FEW), b"NAXIS2  =", 999), "truncated"),
    "FITS, too few": (with_count(fits(FEW), b"NAXIS2  =", 199), "holds more"),
    "FITS, far too few": (with_count(fits(FEW), b"NAXIS2  =", 0), "damaged"),
    "FITS, wrong width": (fits(FEW).replace(b"'D   ", b"'2D  "), "header is damaged"),
    "FITS image": (fits(FEW)[:2880], "no table"),
    "a.fvecs, short": (vecs(np.ones((3, 2), "f4"))[:-1], "ends within a row"),
    "a.fvecs, ragged": (patched(vecs(np.ones((3, 2), "f4")), 24, "<i", 1), "row 2: it claims 1"),
    "a.fvecs, negative": (struct.pack("<if", -1, 0), "claims 4294967295 columns"),
    "a.fbin, too few": (patched(WHOLE["a.fbin"], 0, "<I", 2), "holds more"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_bad_file_is_refused_and_the_old_index_stays(daemon, read, kind):
    content, why = REFUSED[kind]
    read(npy(POINTS))
    name = kind.split(",")[0] if kind.startswith("a.") else "points"
    assert re.search(why, read(content, name=name, status=1))
    assert nearest(daemon) == EXPECTED
