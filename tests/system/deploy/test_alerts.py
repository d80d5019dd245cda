"""The Prometheus rules in deploy/alerts.yml."""

import re

import pytest

import host
from credentials import Authority
from programs import SOURCE, Daemon, run

pytestmark = pytest.mark.unsanitized

RULES = SOURCE / "deploy/alerts.yml"
CASES = SOURCE / "tests/system/deploy/alerts_test.yml"


def test_each_alert_fires_when_it_should_and_only_then():
    host.require("promtool")
    run("promtool", "check", "rules", "--lint-fatal", RULES)
    assert "SUCCESS" in run("promtool", "test", "rules", CASES).stdout
    alerts = re.findall(r"- alert: (\w+)", RULES.read_text())
    assert sorted(alerts) == sorted(re.findall(r'alertname="(\w+)"', CASES.read_text()))


def test_a_new_daemon_has_every_series_that_the_rules_and_their_cases_name(tmp_path):
    """A counter that first appeared at 1 would hide that first failure from increase()."""
    host.require("openssl")
    server = Authority(tmp_path).server()
    tls = ["--tls-certificate", server.certificate, "--tls-key", server.key]
    with Daemon("--http", "127.0.0.1:0", *tls) as daemon:
        served = {re.sub(r',name=".*"', "", series) for series in daemon.metrics()}

    cases = re.sub(r'instance="\w+"(, )?| ', "", CASES.read_text())
    series = {name.removesuffix("{}") for name in re.findall(r"series:'knnd_(.*?)'", cases)}
    assert series - served == set()
    names = {name.split("{")[0] for name in series}
    assert set(re.findall(r"\bknnd_(\w+)", RULES.read_text())) == names
