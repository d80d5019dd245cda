"""Compiled kernels across restarts."""

import shutil

import pytest

from programs import BUILD, rows_of, run


def test_the_cache_on_the_real_driver(here):
    log = run(BUILD / "tests/system/test-program-cache").stderr
    assert "[  PASSED  ] 8 test(s)" in log
    assert log.count("warning:") == 1
    assert "cannot keep compiled kernels in" in log


@pytest.fixture
def query(here):
    """Runs a private daemon, and returns the inode of each file that is then in its cache."""
    (here / "points.csv").write_text("0,0\n3,4\n")
    (here / "queries.csv").write_text("3,0\n")
    cache = here / "cache"
    env = {"CACHE_DIRECTORY": str(cache), "KNND_TEST_PATH": "vector"}  # the quickest to simulate

    def query(*launcher):
        command = [BUILD / "knn", "query", "--points", "points.csv", "queries.csv", "-k", 2]
        done = run(*launcher, *command, env=env)
        assert rows_of(done.stdout) == [(0, 0, 0, 3), (0, 1, 1, 4)]
        return {file.name: file.stat().st_ino for file in cache.glob("knnd-binary-*")}

    return query


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="needs oclgrind")
@pytest.mark.unsanitized  # oclgrind and a sanitizer both want to be loaded first
def test_a_restarted_daemon_compiles_nothing(query):
    oclgrind = [
        "oclgrind",
        "--global-mem-size",
        2**31,
        "--build-options",
        "-Dalways_inline=noinline",
    ]
    saved = query(*oclgrind)
    assert saved
    assert query(*oclgrind) == saved  # compiling would have replaced them


def test_pocl_is_left_to_its_own_cache(query):
    devices = run(BUILD / "knnd", "--list-devices").stdout.splitlines()
    if not all("Portable Computing Language" in device for device in devices):
        pytest.skip("needs PoCL alone")
    assert query() == {}
