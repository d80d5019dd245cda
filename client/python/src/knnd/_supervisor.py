"""A program that runs a daemon in a folder of its own, and removes both when its parent ends.

A daemon could be made to die with its parent, but after SIGKILL nobody would remove the folder.
Usage: _supervisor.py PARENT PROGRAM [OPTION...]
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress

# Leaves room in a socket's address for the rest of the path.
MAX_TMPDIR_LENGTH = 64
POLL_SECONDS, STOP_SECONDS = 0.05, 2


def start(command: list[str], folder: str) -> subprocess.Popen[bytes]:
    # --in-memory would override a configuration file's data-dir. If the file names none, the
    # default data folder lies inside the temporary folder, and is removed with it.
    may_store = any(word.partition("=")[0] in ("--data-dir", "--config") for word in command)
    return subprocess.Popen(
        [*command, *([] if may_store else ["--in-memory"]), "--listen", f"unix:{folder}/socket"],
        env={**os.environ, "XDG_STATE_HOME": folder},
    )


def supervise(parent: int, command: list[str]) -> None:
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())
    os.environ.pop("NOTIFY_SOCKET", None)  # a service manager must not hear from this daemon
    place = None if len(os.fsencode(tempfile.gettempdir())) <= MAX_TMPDIR_LENGTH else "/tmp"
    with (
        tempfile.TemporaryDirectory(prefix="knnd-", dir=place) as folder,
        start(command, folder) as daemon,
    ):
        while os.getppid() == parent and daemon.returncode is None and not stopping.is_set():
            with suppress(subprocess.TimeoutExpired):
                daemon.wait(POLL_SECONDS)
        daemon.terminate()
        with suppress(subprocess.TimeoutExpired):
            daemon.wait(STOP_SECONDS)
        daemon.kill()


if __name__ == "__main__":
    supervise(int(sys.argv[1]), sys.argv[2:])
