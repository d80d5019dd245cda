"""libknnd against a real daemon: the C programs of this folder, and a network that fails."""

import itertools

import numpy as np
import pytest

from credentials import Authority
from programs import BUILD, Daemon, knn, run
from relay import cutting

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


@pytest.mark.parametrize(
    ("line", "allowance"),
    [
        ("query cloud --self -k 3", 150_000),
        ("query cloud --self -k 3 --kth", 100_000),
        ("radius cloud points.csv -r 9", 300_000),
        ("radius cloud --self -r 0.0001 --count", 100_000),
        ("pairs cloud --self --edges 0,0.0001,0.0002", 100),
    ],
)
def test_cuts_change_no_answer(daemon, client, here, line, allowance):
    (here / "points.csv").write_text("1\n2\n")
    client.load("cloud", np.random.default_rng(5).random((100_000, 1)))
    with cutting(daemon, itertools.count(allowance, allowance // 3)) as (address, used):
        answers = knn("--server", address, *line.split()).stdout
    assert len(used) > 1
    assert answers == daemon.knn(*line.split()).stdout
