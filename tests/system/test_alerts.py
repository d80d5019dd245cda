"""The Prometheus rules in deploy/alerts.yml."""

import re
from http.client import HTTPConnection

from programs import SOURCE, Daemon, eventually, run

RULES = SOURCE / "deploy/alerts.yml"
CASES = SOURCE / "tests/system/alerts_test.yml"


def test_each_alert_fires_when_it_should_and_only_then():
    run("promtool", "check", "rules", RULES)
    assert "SUCCESS" in run("promtool", "test", "rules", CASES).stdout
    alerts = re.findall(r"- alert: (\w+)", RULES.read_text())
    assert sorted(alerts) == sorted(re.findall(r'alertname="(\w+)"', CASES.read_text()))


def test_the_daemon_has_every_series_that_the_rules_read():
    with Daemon("--http", "127.0.0.1:0") as daemon:
        probes = HTTPConnection(eventually(lambda: re.search(r"http://(.*)/", daemon.log))[1])
        probes.request("GET", "/metrics")
        served = probes.getresponse().read().decode()
        probes.close()

    rules = RULES.read_text()
    missing = set(re.findall(r"\bknnd_\w+", rules)) - set(re.findall(r"^\w+", served, re.M))
    assert missing == {"knnd_tls_certificate_expiry_timestamp_seconds"}  # only with TLS
    # A counter that first appeared at 1 would hide that first failure from increase().
    for label, values in re.findall(r'(outcome|reason)=~?"(.*?)"', rules):
        for value in values.split("|"):
            assert f'{label}="{value}"' in served
