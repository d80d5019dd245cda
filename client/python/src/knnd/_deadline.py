"""The time-out, cancellation and retry back-off of one call."""

import math
import random
import time
from collections.abc import Callable

from ._errors import BusyError, CancelledError, ConnectionFailedError, DeadlineError, Error

# The longest wait, so that a cancellation is seen, as is a Ctrl-C that ends no system call.
POLL_SECONDS = 0.05
MIN_BACKOFF, MAX_BACKOFF = 0.01, 0.5
# The failures after which a call tries again.
TRANSIENT_ERRORS = (ConnectionFailedError, BusyError)

_jitter = random.SystemRandom()  # the global generator's sequence belongs to the user


class Deadline:
    __slots__ = (
        "_backoff",
        "_expiry",
        "_is_cancelled",
        "_retry_time",
        "_retry_until",
        "_timeout",
        "was_accepted",
    )

    def __init__(
        self,
        timeout: float | None,
        retry_time: float = 0,
        is_cancelled: Callable[[], bool] = lambda: False,
    ) -> None:
        self._timeout, self._retry_time, self._is_cancelled = timeout, retry_time, is_cancelled
        self.was_accepted = False  # whether a server has accepted any of the call's connections
        self.restart_timeout()
        self.note_progress()

    def restart_timeout(self) -> None:
        self._expiry = time.monotonic() + self._timeout if self._timeout else math.inf

    def note_progress(self) -> None:
        """Resets the retry time and the back-off."""
        self._retry_until, self._backoff = math.inf, 0.0

    @property
    def timeout_ms(self) -> int | None:
        """The time left, for a request's field. None if that field cannot hold it."""
        if not self._timeout:
            return None
        left = 1000 * (self._expiry - time.monotonic())
        return max(math.ceil(left), 1) if left < (1 << 32) - 1 else None

    def check(self) -> float:
        """Raises if the call is cancelled or late. Returns the seconds until the next check."""
        if self._is_cancelled():
            raise CancelledError("the call was cancelled, or its client closed")
        if not self._timeout:
            return POLL_SECONDS
        left = self._expiry - time.monotonic()
        if left <= 0:
            raise DeadlineError(f"timed out after {self._timeout:g} s", retry=True)
        return min(left, POLL_SECONDS)

    def back_off(self, cause: Error) -> None:
        """Sleeps until the next attempt, or raises `cause` if the retry time has run out."""
        now = time.monotonic()
        self._retry_until = min(self._retry_until, now + self._retry_time)
        if now >= self._retry_until:
            if self._retry_time:  # an error may come here twice
                note = f"; gave up after {self._retry_time:g} s"
                cause.args = (str(cause).removesuffix(note) + note,)
            raise cause
        # Jitter keeps clients that failed together from returning together.
        self._backoff = min(max(2 * self._backoff, MIN_BACKOFF), MAX_BACKOFF)
        resume = min(now + self._backoff * _jitter.uniform(0.5, 1), self._retry_until)
        while (left := resume - time.monotonic()) > 0:
            time.sleep(min(left, self.check()))
