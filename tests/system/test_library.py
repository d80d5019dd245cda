"""Gives library.c and library_questions.c a daemon."""

import pytest

from programs import BUILD, Daemon, run


@pytest.mark.parametrize("limits", ["", "--max-frame 128K --max-backlog 64K"])
@pytest.mark.parametrize("program", ["test-library", "test-library-questions"])
def test_library(program, limits):
    with Daemon(*limits.split()) as daemon:
        done = run(BUILD / "tests/system" / program, env={"KNND_SERVER": daemon.address})
    assert "PASSED" in done.stderr
