"""The controls of faulty_opencl.c."""

import ctypes
import mmap
import os
from contextlib import contextmanager

from programs import BUILD, eventually
from wire import Client

SLOTS = 4  # ENGINE_SLOTS
CONTROLS = """
    hold hold_once held countdown dead sick delay frozen victim
    gpus parent hide_f64 hide_denormals largest objects fixtures builds launches symptom
    hurry watch overlaps
"""
WRONG, CRASH, EXIT, HANG, FAULT, ABORT = range(1, 7)


class Device(ctypes.Structure):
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
