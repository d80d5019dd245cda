"""Signals mean what they should, though PoCL's compiler sets handlers of its own."""

import resource
import signal

import pytest

from programs import DEADLINE, Daemon


@pytest.mark.parametrize("number", [signal.SIGABRT, signal.SIGQUIT], ids=lambda each: each.name)
def test_a_watchdog_or_a_terminal_can_abort_it(number):
    """A shell starts its background jobs with SIGQUIT ignored, so that is undone first."""
    with Daemon(preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as daemon:
        resource.prlimit(daemon.process.pid, resource.RLIMIT_CORE, (0, 0))
        daemon.knn("load", "one", "-", stdin=b"1,2\n")
        daemon.status = -number
        daemon.process.send_signal(number)
        daemon.process.wait(DEADLINE)


def test_it_still_reloads_and_stops_cleanly_after_a_file_was_too_large():
    with Daemon() as daemon:
        daemon.process.send_signal(signal.SIGXFSZ)
        daemon.knn("stats")
        assert "reloaded" in daemon.reload()
