"""A private daemon keeps no index, unless it is given a data folder."""

import os

import pytest

import knnd
from programs import BUILD


@pytest.mark.parametrize(
    ("option", "line", "kept"),
    [
        ("--loops=1", "", []),
        ("--config=knnd.conf", "loops = 1", []),
        ("--config=knnd.conf", "data-dir = data", ["data/x.knnd"]),
        ("--data-dir=data", "", ["data/x.knnd"]),
    ],
)
def test_it_stores_only_where_it_is_told_to(tmp_path, monkeypatch, caplog, option, line, kept):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    (tmp_path / "knnd.conf").write_text(line)
    with knnd.private_daemon(option, program=BUILD / "knnd") as client:
        client.load("x", [(0, 0)])
    assert [os.path.relpath(each) for each in tmp_path.rglob("*.knnd")] == kept
    assert "keeping" not in caplog.text
