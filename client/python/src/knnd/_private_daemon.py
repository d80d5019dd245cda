"""private_daemon(), which runs a daemon for the length of a `with` block."""

import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from ._access import Access, Path, allows_shared_memory
from ._client import RETRY_TIME, Client
from ._errors import ConnectionFailedError

SUPERVISOR = os.path.join(os.path.dirname(__file__), "_supervisor.py")


def _await_socket(supervisor: subprocess.Popen[bytes], log: IO[bytes]) -> str:
    """Returns the daemon's socket once it listens, and logs its warnings, such as for no GPU."""
    while True:
        has_ended = supervisor.poll() is not None
        output = os.pread(log.fileno(), 1 << 20, 0).decode(errors="replace")
        if found := re.search(r"^listening on unix:(.*/knnd-\w+/socket)\n", output, re.MULTILINE):
            for line in output[: found.start()].splitlines():
                if not line.startswith(("device ", "keeping indexes ", "listening on ")):
                    logging.getLogger("knnd").warning("knnd: %s", line)
            return found[1]
        if has_ended:
            raise ConnectionFailedError(f"the private daemon did not start: {output.strip()}")
        time.sleep(0.01)


@contextmanager
def private_daemon(*options: str, program: Path = "knnd") -> Iterator[Client]:
    """Runs knnd with those options, on a socket that only this user can reach. Yields a client.

    It keeps no index afterwards, unless the options give it a data folder.
    """
    if (path := shutil.which(program)) is None:
        raise ConnectionFailedError(f"cannot find {program} to run; install it, or give `program`")
    process = os.getpid()
    with tempfile.TemporaryFile() as log:
        supervisor = subprocess.Popen(
            [sys.executable, "-I", "-S", SUPERVISOR, str(process), path, *options],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,  # out of reach of the terminal's Ctrl-C
        )
        try:
            socket = _await_socket(supervisor, log)
            access = Access(f"unix:{socket}", socket, shared_memory=allows_shared_memory())
            with Client(access, None, RETRY_TIME) as client:
                yield client
        finally:
            if process == os.getpid():
                supervisor.terminate()
                supervisor.wait()
