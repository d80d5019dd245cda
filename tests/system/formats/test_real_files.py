"""Files that other programs wrote, in the folder "formats" of KNND_TEST_DATA, beside what the usual
library for each makes of it."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

from sample_tables import each_itself, nearest
from writers import npy

pytestmark = pytest.mark.data_only

FOLDER = Path(os.environ.get("KNND_TEST_DATA", "/nonexistent")) / "formats"
FILES = sorted(FOLDER.glob("*"))


def from_las(path):
    points = pytest.importorskip("laspy").read(path)
    known = "x y z intensity return_number number_of_returns classification user_data"
    known += " point_source_id gps_time red green blue nir"
    has = {"x", "y", "z", *points.point_format.dimension_names}
    return {name: np.array(points[name]) for name in known.split() if name in has}


def from_ply(path):
    vertices = pytest.importorskip("plyfile").PlyData.read(path)["vertex"]
    return {axis: vertices[axis] for axis in "xyz"}


def from_array(table):
    if table.dtype.names:
        return {name: table[name] for name in table.dtype.names if table[name].dtype.kind in "fiu"}
    return {str(column): table[:, column] for column in range(table.shape[1])}


def from_vecs(path):
    words = np.fromfile(path, "<i4")
    return from_array(words.reshape(-1, words[0] + 1)[:, 1:].view(f"<{path.suffix[1]}4"))


READERS = {
    ".las": from_las,
    ".ply": from_ply,
    ".fit": lambda path: from_array(fits.getdata(path, 1)),
    ".fits": lambda path: from_array(fits.getdata(path, 1)),
    ".npy": lambda path: from_array(np.load(path)),
    ".txt": lambda path: from_array(np.genfromtxt(path, delimiter=",", names=True)),
    ".fvecs": from_vecs,
    ".ivecs": from_vecs,
}


# The words by which the others are refused.
REFUSED = {
    ".dat": "SExtractor",
    ".e57": "E57",
    ".geojson": "GeoJSON",
    ".h5": "HDF5",
    ".lammpstrj": "LAMMPS",
    ".laz": "LAZ",
    ".npz": ".npz",
    ".parquet": "Parquet",
    ".pcd": "PCD",
    ".safetensors": "safetensors",
    ".tbl": "IPAC",
    ".vot": "VOTable",
    ".xyz": "XYZ with several frames",
}


def each_file(*suffixes):
    files = [path for path in FILES if path.suffix in suffixes]
    return pytest.mark.parametrize("path", files, ids=[path.name for path in files])


@pytest.mark.skipif(not FILES, reason="KNND_TEST_DATA names no folder with formats")
def test_no_file_is_passed_over():
    assert {path.suffix for path in FILES} <= {*READERS, *REFUSED, ".csv"}


@each_file(*REFUSED)
def test_a_refusal_names_the_format(daemon, path):
    said = daemon.knn("load", "read", "-", stdin=path.read_bytes(), status=1).stderr
    assert REFUSED[path.suffix] in said


@each_file(".xyz")
def test_the_first_frame_of_atoms(daemon, path):
    count = int(path.read_text().split()[0])
    daemon.knn("load", "read", path, "--ignore-lines", f"{count + 3}-999999")
    atoms = np.loadtxt(path, skiprows=2, max_rows=count, usecols=(1, 2, 3))
    assert nearest(daemon, npy(atoms)) == each_itself(count)


@each_file(".csv")
def test_points_in_wkt(daemon, path):
    assert "'POINT EMPTY' is missing" in daemon.knn("load", "read", path, status=1).stderr
    daemon.knn("load", "read", path, "--skip-invalid")
    assert nearest(daemon, b"30,10\n40,40\n") == [(0, 0, 0, 0), (1, 0, 3, 0)]


@each_file(".fit", ".fits")
def test_a_catalogue_is_of_the_sky(daemon, path):
    assert "--metric sphere" in daemon.knn("load", "read", path, status=1).stderr
    names = daemon.json("load", "read", path, "--metric", "sphere")["columns"]
    assert [name[:2].upper() for name in names] == ["RA", "DE"]
    places = np.column_stack([fits.getdata(path, 1)[name] for name in names])
    assert all(distance == 0 for *_, distance in nearest(daemon, npy(places)))


@each_file(*READERS)
def test_every_number_is_the_librarys(daemon, path):
    if path.suffix == ".npy" and np.load(path).ndim > 2:
        assert ".npy array has 3 axes" in daemon.knn("load", "read", path, status=1).stderr
        return
    columns = READERS[path.suffix](path)
    first = list(columns)[:3]
    chosen = [] if path.suffix in (".las", ".ply") else ["--columns", ",".join(first)]
    points = np.column_stack([columns[name] for name in first]).astype("f8")

    assert daemon.json("load", "read", path, "--metric", "euclidean", *chosen)["rows"] == len(
        points
    )
    found = nearest(daemon, npy(points))
    assert all(distance == 0 for *_, distance in found)
    assert np.array_equal(points[[id for _, _, id, _ in found]], points)

    question = ["--count", "-r", 0, "--keep", ",".join(columns), *chosen]
    text = daemon.knn("radius", "read", path, *question).stdout
    kept = np.genfromtxt(io.StringIO(text), delimiter=",", skip_header=1)[:, 2:]
    for cells, column in zip(kept.T, columns.values(), strict=True):
        assert np.array_equal(cells.astype(column.dtype), column, equal_nan=True)
