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

from ._errors import fork_error

T = TypeVar("T")
R = TypeVar("R")

# The most background calls that run at once. Later ones wait in a queue.
MAX_CALLS = 16

Job = Callable[[], None]


class CallFuture(Future[T]):
    """The future of a background call. It stays pending until done, so cancel() always works."""

    def __init__(self) -> None:
        super().__init__()
        self._process, self._writing = os.getpid(), threading.RLock()
        self.is_cancelled = False  # as cancelled(), but takes no lock that Ctrl-C may leave held

    def cancel(self) -> bool:
        if self._process != os.getpid():
            return False
        self.is_cancelled = super().cancel()
        with self._writing:
            return self.is_cancelled

    def result(self, timeout: float | None = None) -> T:
        return self._await(super().result, timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        return self._await(super().exception, timeout)

    def _await(self, outcome: Callable[[float | None], R], timeout: float | None) -> R:
        if self._process != os.getpid():
            raise fork_error()
        try:
            return outcome(timeout)
        except KeyboardInterrupt:
            self.cancel()
            raise


# The background call that this thread is running, if any.
current_call: ContextVar[CallFuture[Any] | None] = ContextVar("current", default=None)


def writing() -> AbstractContextManager[Any]:
    """Makes cancel() wait for a block that writes to the caller's arrays."""
    call = current_call.get()
    return nullcontext() if call is None else call._writing


def _run(call: CallFuture[T], work: Callable[[], T]) -> None:
    current_call.set(call)
    try:
        result = work()  # it ends at once if the call has been cancelled
    except BaseException as failure:
        if call.set_running_or_notify_cancel():
            call.set_exception(failure)
    else:
        if call.set_running_or_notify_cancel():
            call.set_result(result)


class CallPool:
    """Runs background calls. Unlike an executor's, its threads never hold up Python's exit."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self._lock = threading.Lock()
        self._waiting: deque[tuple[CallFuture[Any], Callable[[], Any]]] = deque()
        self._workers = 0

    def start(self, work: Callable[[], T]) -> Future[T]:
        call: CallFuture[T] = CallFuture()
        with self._lock:
            self._waiting.append((call, work))
            if self._workers < MAX_CALLS:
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


class CopyPool:
    """Threads that copy one search's pieces into its result while the caller reads the next.

    They share only queues and plain locks with the caller. An executor's locks are written in
    Python, so Ctrl-C can leave one held for good, and an executor takes no work once the main
    thread has ended. Without threads, the caller runs the jobs itself.
    """

    def __init__(self, threads: int) -> None:
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._outcomes: SimpleQueue[Exception | None] = SimpleQueue()
        self._locks = [Lock() for _ in range(threads)]  # a thread holds its lock during a job
        self._is_stopped = False

    def run(self, jobs: Iterable[Job]) -> None:
        """Runs the jobs. Once it has returned or raised, no job is running or will run."""
        try:
            max_pending, pending = 2 * self._spawn(), 0
            submit = self._jobs.put if max_pending else self._run_job
            for job in jobs:
                submit(job)
                if pending < max_pending:
                    pending += 1
                else:
                    self._await_one()
            for _ in range(pending):
                self._await_one()
        finally:
            self._is_stopped = True
            self._jobs.put(None)
            for lock in self._locks:
                with lock:
                    pass

    def _spawn(self) -> int:
        started = 0
        with suppress(RuntimeError):  # Python is exiting, or the system has no more threads
            for lock in self._locks:
                start_new_thread(self._serve, (lock,))
                started += 1
        return started

    def _serve(self, lock: Lock) -> None:
        while job := self._jobs.get():
            with lock:
                if not self._is_stopped:
                    self._run_job(job)
        self._jobs.put(None)  # stops the next thread too

    def _run_job(self, job: Job) -> None:
        try:
            job()
        except Exception as failure:
            self._outcomes.put(failure)
        else:
            self._outcomes.put(None)

    def _await_one(self) -> None:
        if failure := self._outcomes.get():
            raise failure
