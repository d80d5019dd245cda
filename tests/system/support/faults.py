"""Fault injection: the tests' side of the controls in faulty_opencl.c and faulty_host.c."""

import ctypes
import errno
import mmap
import os
from contextlib import contextmanager
from pathlib import Path

from programs import BUILD, Daemon, eventually
from wire import Client

# ---- The device ----


SLOTS = 4  # ENGINE_SLOTS
CONTROLS = """
    hold hold_once held countdown dead searches_fail delay frozen target
    gpus parent hide_f64 hide_denormals largest objects code_objects builds launches symptom
    fast_sleep watch overlaps
"""
WRONG, CRASH, EXIT, HANG, FAULT, ABORT = range(1, 7)


class DeviceFaults(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int) for name in CONTROLS.split())

    @classmethod
    def at(cls, path):
        path.write_bytes(bytes(ctypes.sizeof(cls)))
        with path.open("r+b") as file:
            device = cls.from_buffer(mmap.mmap(file.fileno(), 0))
        device.env = {
            "KNND_TEST_CONTROLS": str(path),
            "LD_PRELOAD": str(BUILD / "tests/system/faulty_opencl.so"),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }
        device.cache = path.parent / "cache"
        return device

    def miscompiling(self, kernel, symptom):
        """A daemon's environment, in which the verdict on that kernel stays with this test."""
        self.symptom = symptom
        return self.env | {"KNND_TEST_BAD_KERNEL": kernel, "CACHE_DIRECTORY": str(self.cache)}

    @contextmanager
    def holding(self):
        self.hold = 1
        try:
            yield
        finally:
            self.hold = 0

    @contextmanager
    def occupied(self, daemon, name, point):
        """Keep a batch in every slot, so that whatever comes meanwhile must queue."""
        with Client(daemon) as client:
            with self.holding():
                sent = []
                for _ in range(SLOTS):
                    sent.append(client.start_query(name, [point], 1))
                    eventually(lambda: self.held == len(sent))
                yield SLOTS
            for request in sent:
                client.answers(request)


# ---- Allocations and files ----


FILES, MEMORY, OPENSSL = 1, 2, 3
NUMBERS = "kind countdown persistent reason hold injected journal_length"
TEXTS = {"only": 32, "failed_call": 32, "root": 4096, "journal": 1 << 16}


class HostFaults(ctypes.Structure):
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
    def failing(self, kind, nth=1, only="", persistent=False, reason=errno.EIO):
        self.only, self.failed_call, self.injected = only.encode(), b"", 0
        self.countdown, self.persistent, self.reason = nth, persistent, reason
        self.kind = kind
        try:
            yield
        finally:
            self.kind = 0

    @contextmanager
    def holding(self, only="", nth=1):
        """The nth call on a file waits, once `injected` is set."""
        self.hold = 1
        try:
            with self.failing(FILES, nth, only):
                yield
        finally:
            self.hold = 0

    def forget_calls(self):
        self.journal_length = 0

    def calls(self):
        """The function and path of each in the journal, which this empties."""
        assert self.journal_length < TEXTS["journal"]
        lines = self.journal[: self.journal_length].decode().splitlines()
        self.forget_calls()
        return [(name, Path(path)) for name, path in (line.split(" ", 1) for line in lines)]
