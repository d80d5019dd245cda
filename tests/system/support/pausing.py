"""Stops a daemon for a while. It sees no more of that than of a freezer: it handles no SIGCONT."""

import os
import signal
import time
from contextlib import contextmanager


@contextmanager
def paused(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED)
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def pause(daemon, seconds):
    with paused(daemon):
        time.sleep(seconds)
