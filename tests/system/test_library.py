"""Gives library.c a daemon."""

import pytest

from programs import BUILD, Daemon, run


@pytest.mark.parametrize("limits", ["", "--max-frame 128K --max-backlog 64K"])
def test_library(limits):
    with Daemon(*limits.split()) as daemon:
        done = run(BUILD / "tests/system/test-library", env={"KNND_SERVER": daemon.address})
    assert "PASSED" in done.stderr
