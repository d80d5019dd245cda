"""The public API is frozen: api.txt may gain lines, but never lose or change one."""

import inspect
from pathlib import Path
from types import ModuleType

import pytest

import knnd
import knnd.dask
import knnd.sklearn
from surface import lines_of

RECORDED = set(Path(__file__).with_name("api.txt").read_text().splitlines())
MADE_BY_THE_PACKAGE = {
    *(knnd.Client, knnd.Server, knnd.Index),
    *(knnd.Neighbours, knnd.Lists, knnd.Pairs, knnd.Histogram, knnd.Matches),
    *(knnd.dask.Client, knnd.dask.Index, knnd.dask.Shard, knnd.dask.Neighbours, knnd.dask.Lists),
}


def described() -> set[str]:
    modules = knnd, knnd.dask, knnd.sklearn
    return {line for module in modules for line in lines_of(module, MADE_BY_THE_PACKAGE)}


def test_nothing_recorded_is_removed_or_changed() -> None:
    lost = "\n".join(sorted(RECORDED - described()))
    assert not lost, f"programs rely on these lines of api.txt, so restore them:\n{lost}"


def test_all_that_is_public_is_recorded() -> None:
    new = "\n".join(sorted(described() - RECORDED))
    assert not new, f"make these private, or add the lines to tests/python/api.txt:\n{new}"


@pytest.mark.parametrize("package", [knnd, knnd.dask], ids=lambda package: package.__name__)
def test_a_package_has_no_public_name_outside_its_list(package: ModuleType) -> None:
    names = {name for name, each in vars(package).items() if not inspect.ismodule(each)}
    assert {name for name in names if not name.startswith("_")} == set(package.__all__)
