#!/usr/bin/env python3
"""Predicts galaxies' redshifts from their magnitudes, and plots them against the measured ones.

The catalogue is a structured .npy file with the fields u, g, r, i, z, redshift and spec_class, as
taken from the Sloan Digital Sky Survey. The server is that of $KNND_SERVER.
"""

import argparse
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

import knnd

Array = NDArray[Any]

K = 10


def colours(galaxies: Array) -> Array:
    """A redshift moves light from band to band, which shows in their differences."""
    magnitudes = np.column_stack([galaxies[band] for band in "ugriz"])
    return np.diff(magnitudes)


def predict(galaxies: Array) -> Array:
    """A self-join leaves each galaxy out, so that its own redshift plays no part."""
    with knnd.connect() as client:
        client.load("sdss-colours", colours(galaxies))
        found = client.query("sdss-colours", knnd.OwnRows(), K, ids_only=True)
        client.drop("sdss-colours")
    return np.asarray(np.median(galaxies["redshift"][found.ids], axis=1))


def plot(measured: Array, predicted: Array, file: str) -> None:
    top = np.quantile(measured, 0.998)
    figure = Figure(figsize=(4.8, 4), layout="constrained")
    axes = figure.subplots()
    *_, image = axes.hist2d(measured, predicted, np.linspace(0, top, 100), norm="log")
    axes.plot([0, top], [0, top], color="#c8571b", linewidth=0.8)
    axes.set(xlabel="Measured redshift", ylabel="Predicted redshift", aspect="equal")
    figure.colorbar(image, label="Galaxies", shrink=0.8)
    figure.savefig(file, metadata={"Software": None} if file.endswith(".png") else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("catalogue")
    parser.add_argument("plot", help="the picture to write, such as redshifts.png")
    args = parser.parse_args()

    catalogue = np.load(args.catalogue)
    missing = {*"ugriz", "redshift", "spec_class"} - set(catalogue.dtype.names or ())
    if missing:
        parser.error(f"{args.catalogue} lacks the fields {', '.join(sorted(missing))}")
    galaxies = catalogue[catalogue["spec_class"].astype(str) == "GALAXY"]
    if len(galaxies) <= K:
        parser.error(f"{args.catalogue} has {len(galaxies)} galaxies, but needs more than {K}")

    measured, predicted = galaxies["redshift"], predict(galaxies)
    error = np.median(np.abs(predicted - measured))
    guess = np.median(np.abs(np.median(measured) - measured))
    print(
        f"{len(galaxies):,} galaxies: median error {error:.4f}, against {guess:.4f} for a constant"
    )
    plot(measured, predicted, args.plot)


if __name__ == "__main__":
    main()
