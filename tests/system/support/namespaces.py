"""Networks and files in /etc that only a test's own programs see. All of it needs root."""

import ctypes
import os
import shlex
import socket
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import host
from programs import run

CLONE_NEWNET = 0x40000000
ETH_P_ALL = 3


def require_privilege():
    host.require("unshare", "nsenter", "setpriv", "mount")
    attempt = ["unshare", "--mount", "--net", "mount", "--bind", "/etc/passwd", "/etc/passwd"]
    is_able = subprocess.run(attempt, capture_output=True).returncode == 0
    host.skip_without([] if is_able else ["root, with the right to make namespaces"])


def seeing(*files):
    """The start of a command that has these files in place of their namesakes in /etc."""
    mounts = [f"mount --bind {shlex.quote(str(file))} /etc/{file.name}" for file in files]
    return ["unshare", "--mount", "sh", "-ec", "; ".join([*mounts, 'exec "$@"']), "sh"]


def launcher(path, *command):
    """Writes a script that becomes the command, for Daemon's `executable`."""
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)
    return path


class Network:
    """A namespace with only loopback. `enter` is the start of a command that runs in it."""

    def __enter__(self):
        host.require("ip")
        self.name = f"knnd-test-{uuid.uuid4().hex}"
        self._path = f"/run/netns/{self.name}"
        self.enter = ["nsenter", f"--net={self._path}"]
        run("ip", "netns", "add", self.name)
        self.ip("link set lo up")
        return self

    def __exit__(self, *failure):
        run("ip", "netns", "delete", self.name)

    def ip(self, line):
        run("ip", "-netns", self.name, *line.split())

    def call(self, function, *arguments, **options):
        """On a thread that is in the namespace, where any socket that it makes then stays."""

        def inside():
            with open(self._path) as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
            return function(*arguments, **options)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(inside).result()

    @contextmanager
    def capturing(self, link):
        """Yields a bytearray, which afterwards has every packet that crossed the link."""
        crossed = bytearray()
        with self.call(socket.socket, socket.AF_PACKET, socket.SOCK_RAW) as tap:
            tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
            tap.bind((link, ETH_P_ALL))
            yield crossed
            with suppress(BlockingIOError):
                while True:
                    crossed += tap.recv(1 << 17, socket.MSG_DONTWAIT)


@contextmanager
def as_user(user, group=None, others=()):
    """The kernel takes any socket that is made and connected meanwhile for that user's."""
    before = os.getgroups()
    try:
        os.setgroups(others)
        os.setegid(user if group is None else group)
        os.seteuid(user)
        yield
    finally:
        os.seteuid(0)
        os.setegid(os.getgid())
        os.setgroups(before)
