"""Calls that run in the background."""

import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, TypeVar

from ._errors import InvalidError

T = TypeVar("T")

# Calls under way at once. Later ones wait their turn.
WORKERS = 16

# The future whose work this thread is doing.
current: ContextVar[Future[Any] | None] = ContextVar("current", default=None)


class Call(Future[T]):
    """Counts as pending until it is done, so that cancel() works at any time."""

    def __init__(self, work: Callable[[], T]) -> None:
        super().__init__()
        self._work, self._process = work, os.getpid()

    def result(self, timeout: float | None = None) -> T:
        if self._process != os.getpid():
            raise InvalidError("this call was started before a fork, and belongs to the parent")
        try:
            return super().result(timeout)
        except KeyboardInterrupt:
            self.cancel()
            raise

    def run(self) -> None:
        token = current.set(self)
        try:
            result = self._work()  # which ends at once if it has been cancelled
        except BaseException as failure:
            if self.set_running_or_notify_cancel():
                self.set_exception(failure)
        else:
            if self.set_running_or_notify_cancel():
                self.set_result(result)
        finally:
            current.reset(token)


class Crew:
    """Unlike an executor's, its threads end with their work, and never hold up Python's exit."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self._lock = threading.Lock()
        self._waiting: deque[Call[Any]] = deque()
        self._workers = 0

    def start(self, work: Callable[[], T]) -> Future[T]:
        call = Call(work)
        with self._lock:
            self._waiting.append(call)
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
                call = self._waiting.popleft()
            call.run()
