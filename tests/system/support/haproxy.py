"""The real HAProxy, on the shipped configuration with other addresses."""

import csv
import os
import re
import shutil
import socket
import subprocess
from contextlib import closing
from http.client import HTTPConnection

import host
from programs import DEADLINE, SOURCE, eventually, knn

SHIPPED = (SOURCE / "deploy/haproxy.cfg").read_text()
PROGRAM = shutil.which("haproxy", path=f"{os.environ['PATH']}:/usr/sbin")


def readdressed(front, status, daemons):
    text = SHIPPED
    changes = {"bind :7411": f"bind fd@{front}", "bind 127.0.0.1:8411": f"bind fd@{status}"}
    for nth, daemon in enumerate(daemons, 1):
        http_port = daemon.http_address.split(":")[1]
        changes[f"192.0.2.{nth}:7411 port 9411"] = f"{daemon.address} port {http_port}"
    for old, new in changes.items():
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    assert "192.0.2." not in text  # it must check nothing but these daemons
    # Only root can become another user.
    return text if os.geteuid() == 0 else re.sub(r"^ +(user|group) .*\n", "", text, flags=re.M)


class Proxy:
    """In front of three daemons, all of which have passed a check by the time it is entered."""

    def __init__(self, folder, daemons):
        host.skip_without([] if PROGRAM else ["haproxy"])
        path, self._log = folder / "haproxy.cfg", folder / "haproxy.log"
        with (
            socket.create_server(("127.0.0.1", 0)) as front,
            socket.create_server(("127.0.0.1", 0)) as status,
            self._log.open("w") as log,
        ):
            self.address = f"127.0.0.1:{front.getsockname()[1]}"
            self._status = status.getsockname()
            sockets = [front.fileno(), status.fileno()]
            path.write_text(readdressed(*sockets, daemons))
            self._process = subprocess.Popen(
                [PROGRAM, "-db", "-f", path], pass_fds=sockets, stdout=log, stderr=log
            )

    def replicas(self):
        """The status page's row for each."""
        assert self._process.poll() is None, self._log.read_text()
        with closing(HTTPConnection(*self._status, timeout=DEADLINE)) as page:
            page.request("GET", "/;csv")
            rows = csv.DictReader(page.getresponse().read().decode().splitlines())
        return [row for row in rows if row["svname"].startswith("knnd")]

    def await_state(self, nth, status, check_code):
        def holds():
            row = self.replicas()[nth]
            return (row["status"], row["check_code"]) == (status, check_code)

        eventually(holds)

    def knn(self, *arguments, **options):
        return knn("--server", self.address, *arguments, **options)

    def __enter__(self):
        try:
            for nth in range(3):
                self.await_state(nth, "UP", "200")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *failure):
        self._process.kill()
        self._process.wait()
