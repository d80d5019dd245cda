"""Writes small files of every format but FITS into a folder, to seed the fuzz target `tables`."""

import gzip
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1] / "bench"))
from writers import fbin, las, npy, ply, records, vecs

POINTS = np.arange(15).reshape(5, 3)
TABLE = records(id=np.arange(5, dtype="i2"), x=POINTS[:, 0] / 4, y=POINTS[:, 1].astype("f4"))
NESTED = np.zeros(2, [("s", "S2"), ("u", ">U1"), ("at", [("x", "f2", (2,))]), ("n", "g")])
TEXT = 'Stars\n\nid;ra (deg);DEJ2000;name\n;deg;deg;\n1;1,5;2e3;"é ""b""\nc"\r\n# d\n2;NA;-4;=a\n'
ECSV = """# %ECSV 1.0
# ---
# datatype:
# - {name: ra, unit: rad, datatype: float64}
# - {name: dec, unit: arcsec, datatype: float64}
ra dec
1.5 2
"""
# By the low bits of the first byte, which choose a format for files without a signature.
FILES = {
    0: [
        *(TEXT.encode(encoding) for encoding in ("utf-8-sig", "latin-1", "utf-16")),
        b'"x" "y"\n"1" 1 2\n"2" 3 4\nTotal 4 6\n',
        b",0,1\n0,1.5,2\n1,3,4\n" * 30,
        ECSV.encode(),
        "name,ra,dec\nA,05:40:59.0,-02 27 30\nB,5h41m0s,2°27'30\"S\n".encode(),
        b'id,text,embedding\n1,cat,"[1.0, 0.0]"\n2,tax,"[0. 1.]"\n3,none,\n',
        b'id,v\n1,"(np.float64(1.0), np.int8(2))"\n',
        b"fid,geometry\n1,POINT Z (1 0 2)\n2,POINT EMPTY\n",
        b"x (km),y_m,t\n1,2,1700000000000000001\n",
        *map(npy, (POINTS, np.asfortranarray(POINTS, ">f4"), TABLE, NESTED)),
        las(POINTS, kind=3),
        las(POINTS, minor=4, kind=8, trailer=bytes(60)),
        ply(TABLE, "ascii", 2, faces_first=True),
        ply(TABLE, "binary_big_endian", 2),
    ],
    1: [b"2\n//X Y Z R\n1 2 3 4\n5 6 7.0D+0 8\n", b"2\ntitle\nC 0 0 0\n1 0 0 9\n"],
    2: [vecs(POINTS.astype("f4"))],
    3: [fbin(POINTS.astype("i1"))],
}

for choice, files in FILES.items():
    for number, content in enumerate([*files, *map(gzip.compress, files[::3])]):
        for options in (0, 0b00111000, 0b10000000):
            name = f"{choice}-{number}-{options}"
            Path(sys.argv[1], name).write_bytes(bytes([choice | options]) + content)
