"""How long one call waits, and how long it keeps trying."""

import math
import random
import time
from collections.abc import Callable

from ._errors import BusyError, CancelledError, ConnectionFailedError, DeadlineError, Error

# No wait is longer, so that a cancellation is seen, and Ctrl-C where it does not end a system call.
POLL_SECONDS = 0.05
MIN_BACKOFF, MAX_BACKOFF = 0.01, 0.5
# The failures after which a call tries again.
TRANSIENT_ERRORS = (ConnectionFailedError, BusyError)

_jitter = random.SystemRandom()  # the shared generator's sequence is the user's


class Deadline:
    def __init__(
        self,
        timeout: float | None,
        retry_time: float = 0,
        is_cancelled: Callable[[], bool] = lambda: False,
    ) -> None:
        self._timeout, self._retry_time, self._is_cancelled = timeout, retry_time, is_cancelled
        self.was_accepted = False  # whether any connection of the call's was
        self.restart_timeout()
        self.note_progress()

    def restart_timeout(self) -> None:
        """Starts the time-out afresh."""
        self._expiry = time.monotonic() + (self._timeout or math.inf)

    def note_progress(self) -> None:
        """Starts the retry time afresh."""
        self._retry_until, self._backoff = math.inf, 0.0

    @property
    def timeout_ms(self) -> int | None:
        """What is left, for a request. None if that is more than it can say."""
        left = 1000 * (self._expiry - time.monotonic())
        return max(math.ceil(left), 1) if left < (1 << 32) - 1 else None

    def check(self) -> float:
        """Raises if the call is to end. Returns how long it may wait before it asks again."""
        if self._is_cancelled():
            raise CancelledError("the call was cancelled, or its client closed")
        left = self._expiry - time.monotonic()
        if left <= 0:
            raise DeadlineError(f"timed out after {self._timeout:g} s", retry=True)
        return min(left, POLL_SECONDS)

    def back_off(self, cause: Error) -> None:
        """Waits for the next attempt, or else raises the cause."""
        now = time.monotonic()
        self._retry_until = min(self._retry_until, now + self._retry_time)
        if now >= self._retry_until:
            if self._retry_time:
                cause.args = (f"{cause}; gave up after {self._retry_time:g} s",)
            raise cause
        # Less a random part, so that clients that failed together return apart.
        self._backoff = min(max(2 * self._backoff, MIN_BACKOFF), MAX_BACKOFF)
        resume = min(now + self._backoff * _jitter.uniform(0.5, 1), self._retry_until)
        while (left := resume - time.monotonic()) > 0:
            time.sleep(min(left, self.check()))
