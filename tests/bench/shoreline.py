"""A real workload: the 11 million vertices of the world's shorelines.

The data is GSHHG, by Paul Wessel and Walter H. F. Smith, under the LGPL. It is read from the
netCDF-4 file that Debian packages, in which points are grouped into segments, and those into bins.
"""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from workloads import Table

NAME = "shoreline"
PACKAGED = Path("/usr/share/gmt-gshhg/binned_GSHHS_f.nc")
INSTALL = "apt-get install gmt-gshhg-full python3-h5py"
QUERIES = 10_000_000
EARTH_KM = 6371.0088
STRAY_KM = 1.0


def is_readable(path: Path) -> bool:
    return path.exists() and find_spec("h5py") is not None


def read(path: Path) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each point's longitude and latitude, in degrees."""
    import h5py

    with h5py.File(path) as file:
        side = float(file["Bin_size_in_minutes"][0]) / 60
        columns = int(file["N_bins_in_360_longitude_range"][0])
        segments_in_bin = file["N_segments_in_a_bin"][:]
        first_points = file["Id_of_first_point_in_a_segment"][:]
        # Unsigned fractions of a bin, though the file calls them signed.
        east, north = (
            file[f"Relative_{axis}_from_SW_corner_of_bin"][:].astype(np.uint16) / 65535
            for axis in ("longitude", "latitude")
        )
    bin_of_segment = np.repeat(np.arange(len(segments_in_bin)), segments_in_bin)
    bin_of_point = np.repeat(bin_of_segment, np.diff(first_points, append=len(east)))
    # Bins run east from Greenwich, in rows from the north pole.
    row, column = np.divmod(bin_of_point, columns)
    return (column + east) * side, 90 - (row + 1 - north) * side


def generate(path: Path, scale: float) -> tuple[Table, Table]:
    """Return (points, queries) in km from the Earth's centre, so that the nearest points are
    also those nearest along the globe. Each query strays a little from a random point."""
    degrees = read(path)
    kept = np.arange(0, len(degrees[0]), max(1 / scale, 1)).astype(np.intp)
    longitude, latitude = (np.radians(angle[kept]) for angle in degrees)
    ring = np.cos(latitude)
    axes = [ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)]
    points = np.asarray(EARTH_KM * np.stack(axes, axis=1), np.float32)

    rng = np.random.default_rng(0)
    queries = points[rng.integers(0, len(points), int(QUERIES * scale))]
    queries += STRAY_KM * rng.standard_normal(queries.shape, dtype=np.float32)
    return points, queries
