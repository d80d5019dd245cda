"""Threads that store a search's pieces while the caller reads the next.

They share only queues and plain locks with the caller. An executor's locks are written in Python,
so Ctrl-C can leave one held for good, and an executor takes no work once the main thread has ended.
"""

from _thread import start_new_thread
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import SimpleQueue
from threading import Lock

Job = Callable[[], None]


class Scribes:
    """Serves once. With no threads, or none to be had, the caller does the jobs itself."""

    def __init__(self, threads: int) -> None:
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._outcomes: SimpleQueue[Exception | None] = SimpleQueue()
        self._pens = [Lock() for _ in range(threads)]  # each is held during a job
        self._is_over = False

    def do(self, jobs: Iterable[Job]) -> None:
        """However it ends, no job runs afterwards."""
        try:
            most_open, still_open = 2 * self._hire(), 0
            hand_over = self._jobs.put if most_open else self._try
            for job in jobs:
                hand_over(job)
                if still_open < most_open:
                    still_open += 1
                else:
                    self._await_one()
            for _ in range(still_open):
                self._await_one()
        finally:
            self._is_over = True
            self._jobs.put(None)
            for pen in self._pens:
                with pen:
                    pass

    def _hire(self) -> int:
        hired = 0
        with suppress(RuntimeError):  # Python is exiting, or the system has no more
            for pen in self._pens:
                start_new_thread(self._serve, (pen,))
                hired += 1
        return hired

    def _serve(self, pen: Lock) -> None:
        while job := self._jobs.get():
            with pen:
                if not self._is_over:
                    self._try(job)
        self._jobs.put(None)  # for the next

    def _try(self, job: Job) -> None:
        try:
            job()
        except Exception as failure:
            self._outcomes.put(failure)
        else:
            self._outcomes.put(None)

    def _await_one(self) -> None:
        if failure := self._outcomes.get():
            raise failure
