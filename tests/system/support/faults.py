"""The controls of faulty_host.c."""

import ctypes
import errno
import mmap
from contextlib import contextmanager
from pathlib import Path

from programs import BUILD, Daemon

FILES, MEMORY, OPENSSL = 1, 2, 3
NUMBERS = "kind countdown lasting reason hold struck noted"
TEXTS = {"only": 32, "victim": 32, "root": 4096, "journal": 1 << 16}


class Host(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int) for name in NUMBERS.split()),
        *((name, ctypes.c_char * size) for name, size in TEXTS.items()),
    )

    @classmethod
    def at(cls, root):
        """It watches the files under that folder."""
        path = root / "host-controls"
        path.write_bytes(bytes(ctypes.sizeof(cls)))
        with path.open("r+b") as file:
            host = cls.from_buffer(mmap.mmap(file.fileno(), 0))
        host.root, host.env = bytes(root), {"KNND_TEST_HOST": str(path)}
        return host

    def daemon(self, *options, **more):
        program = BUILD / "tests/system/faulty-knnd"
        return Daemon(*options, env=self.env, executable=program, **more)

    @contextmanager
    def failing(self, kind, nth=1, only="", lasting=False, reason=errno.EIO):
        self.only, self.victim, self.struck = only.encode(), b"", 0
        self.countdown, self.lasting, self.reason = nth, lasting, reason
        self.kind = kind
        try:
            yield
        finally:
            self.kind = 0

    @contextmanager
    def holding(self, only="", nth=1):
        """The nth call on a file waits, once `struck` is set."""
        self.hold = 1
        try:
            with self.failing(FILES, nth, only):
                yield
        finally:
            self.hold = 0

    def forget_calls(self):
        self.noted = 0

    def calls(self):
        """The function and path of each in the journal, which this empties."""
        assert self.noted < TEXTS["journal"]
        lines = self.journal[: self.noted].decode().splitlines()
        self.forget_calls()
        return [(name, Path(path)) for name, path in (line.split(" ", 1) for line in lines)]
