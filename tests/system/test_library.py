"""Gives the library*.c programs a daemon."""

import pytest

from programs import BUILD, Daemon, run

PROGRAMS = ["test-library", "test-library-connections", "test-library-questions"]


@pytest.mark.parametrize("limits", ["", "--max-frame 128K --max-backlog 64K"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_library(program, limits):
    with Daemon(*limits.split()) as daemon:
        done = run(BUILD / "tests/system" / program, env={"KNND_SERVER": daemon.address})
    assert "PASSED" in done.stderr
