"""The package's threads: calls in the background, and copies of large arrays."""

import os
import threading
from _thread import start_new_thread
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from queue import SimpleQueue
from threading import Lock
from typing import Any, Self, TypeVar

from ._errors import fork_error

T = TypeVar("T")
R = TypeVar("R")

# The most background calls that run at once. Later ones wait in a queue.
MAX_CALLS = 16

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# With few cores, copy threads would only take turns with the caller and the server.
COPY_THREADS = min(CORES * 3 // 4, 12) if CORES >= 4 else 0
# The caller copies less than this sooner than threads can start.
MIN_THREADED_BYTES = 4 << 20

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
    """Threads that copy one call's arrays while the caller goes on. They start as jobs need them.

    They share only queues and plain locks with the caller. An executor's locks are written in
    Python, so Ctrl-C can leave one held for good, and an executor takes no work once the main
    thread has ended. Without threads, the caller runs the jobs itself.

    Once its `with` block has ended, no job is running or will run.
    """

    def __init__(self, threads: int) -> None:
        self.threads = threads  # the most that it may start
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._outcomes: SimpleQueue[Exception | None] = SimpleQueue()
        self._locks: list[Lock] = []  # a thread holds its lock during a job
        self._pending = 0  # the jobs whose outcome the caller has not taken
        self._is_stopped = False
        self._process = os.getpid()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        if self._process != os.getpid():
            return  # a forked child has none of the threads, but their locks may be held
        self._is_stopped = True
        self._jobs.put(None)
        for lock in self._locks:
            with lock:
                pass

    def submit(self, job: Job) -> None:
        """Waits while the threads are far behind. A job's exception comes from a later call."""
        while not self._outcomes.empty() or self._pending > 2 * self.threads:
            self.await_one()
        if self._pending >= len(self._locks) < self.threads:
            self._spawn()
        if self._locks:
            self._pending += 1
            self._jobs.put(job)
        else:
            job()

    def await_one(self) -> bool:
        """Waits for any job to end. Returns False if there is none."""
        if self._pending == 0:
            return False
        self._pending -= 1
        if failure := self._outcomes.get():
            raise failure
        return True

    def await_all(self) -> None:
        while self.await_one():
            pass

    def _spawn(self) -> None:
        self._locks.append(lock := Lock())
        try:
            start_new_thread(self._serve, (lock,))
        except RuntimeError:  # Python is exiting, or the system has no more threads
            self._locks.pop()
            self.threads = len(self._locks)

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


def copy_pool(size: int) -> CopyPool:
    """A pool for copying about that many bytes."""
    return CopyPool(COPY_THREADS if size >= MIN_THREADED_BYTES else 0)
