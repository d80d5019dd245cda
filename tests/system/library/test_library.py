"""Gives the library*.c programs a daemon."""

import pytest

from credentials import Authority
from programs import BUILD, Daemon, run

PROGRAMS = [
    "test-library",
    *(f"test-library-{each}" for each in ("connections", "questions", "matches")),
]


@pytest.mark.parametrize("limits", ["", "--max-frame 128K --max-client-queue 64K"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_library(program, limits):
    with Daemon(*limits.split()) as daemon:
        done = run(BUILD / "tests/system" / program, env={"KNND_SERVER": daemon.address})
    assert "PASSED" in done.stderr


@pytest.mark.parametrize("program", PROGRAMS)
def test_library_with_tls_and_a_token(program, tmp_path):
    authority, token = Authority(tmp_path), tmp_path / "token"
    token.write_text("the-admin-token-of-this-test\n")
    identity = authority.server()
    tls = ["--tls-certificate", identity.certificate, "--tls-key", identity.key]
    env = {"KNND_TLS_CA": str(authority.certificate), "KNND_TOKEN_FILE": str(token)}
    with Daemon(*tls, "--admin-token-file", token) as daemon:
        done = run(BUILD / "tests/system" / program, env=env | {"KNND_SERVER": daemon.address})
    assert "PASSED" in done.stderr
