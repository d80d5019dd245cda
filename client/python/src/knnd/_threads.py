"""The package's threads: calls in the background, and copies of large results."""

import os
import threading
from _thread import start_new_thread
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import ContextVar
from queue import SimpleQueue
from threading import Lock
from typing import Any, TypeVar

from ._errors import inherited

T = TypeVar("T")
R = TypeVar("R")

# Calls under way at once. Later ones wait their turn.
WORKERS = 16


class Call(Future[T]):
    """Counts as pending until it is done, so that cancel() works at any time."""

    def __init__(self) -> None:
        super().__init__()
        self._process, self._writing = os.getpid(), threading.RLock()
        self.is_dismissed = False  # as cancelled(), without a lock that Ctrl-C may leave held

    def cancel(self) -> bool:
        if self._process != os.getpid():
            return False
        self.is_dismissed = super().cancel()
        with self._writing:
            return self.is_dismissed

    def result(self, timeout: float | None = None) -> T:
        return self._await(super().result, timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        return self._await(super().exception, timeout)

    def _await(self, outcome: Callable[[float | None], R], timeout: float | None) -> R:
        if self._process != os.getpid():
            raise inherited()
        try:
            return outcome(timeout)
        except KeyboardInterrupt:
            self.cancel()
            raise


# The future whose work this thread is doing.
current: ContextVar[Call[Any] | None] = ContextVar("current", default=None)


def writing() -> AbstractContextManager[Any]:
    """Makes cancel() wait for a block that writes to the caller's arrays."""
    call = current.get()
    return nullcontext() if call is None else call._writing


def _run(call: Call[T], work: Callable[[], T]) -> None:
    current.set(call)
    try:
        result = work()  # which ends at once if it has been cancelled
    except BaseException as failure:
        if call.set_running_or_notify_cancel():
            call.set_exception(failure)
    else:
        if call.set_running_or_notify_cancel():
            call.set_result(result)


class Crew:
    """Unlike an executor's, its threads end with their work, and never hold up Python's exit."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self._lock = threading.Lock()
        self._waiting: deque[tuple[Call[Any], Callable[[], Any]]] = deque()
        self._workers = 0

    def start(self, work: Callable[[], T]) -> Future[T]:
        call: Call[T] = Call()
        with self._lock:
            self._waiting.append((call, work))
            if self._workers < WORKERS:
                threading.Thread(target=self._serve, name="knnd-call", daemon=True).start()
                self._workers += 1
        return call

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._workers -= 1
                    return
                call, work = self._waiting.popleft()
            _run(call, work)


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
