"""The kernels under oclgrind, which finds races, bad accesses and divergent barriers."""

import shutil

import pytest

from programs import BUILD, run

pytestmark = pytest.mark.long


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="needs oclgrind")
@pytest.mark.unsanitized  # oclgrind and a sanitizer both want to be loaded first
def test_kernels_under_oclgrind(tmp_path):
    log = tmp_path / "log"
    kernels = BUILD / "tests/kernels/test-kernels"
    checks = ["--data-races", "--check-api", "--log", log]
    # Inlining leaves hints about aliasing that oclgrind does not know.
    no_inlining = ["--build-options", "-Dalways_inline=noinline"]
    cache = {"CACHE_DIRECTORY": str(tmp_path)}  # its key cannot see those options
    done = run("oclgrind", *checks, *no_inlining, kernels, "*/miniature", env=cache)
    assert "Oclgrind" in done.stdout
    assert done.stdout.count("OK ]") == 22
    assert log.read_text() == ""  # its exit status says nothing
