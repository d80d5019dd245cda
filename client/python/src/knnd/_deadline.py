"""How long one call waits, and how long it keeps trying."""

import math
import random
import time
from collections.abc import Callable

from ._errors import BusyError, CancelledError, ConnectionFailedError, DeadlineError, Error

# No wait is longer, so that a cancellation is seen, and Ctrl-C where it does not end a system call.
GLANCE = 0.05
FIRST_PAUSE, LONGEST_PAUSE = 0.01, 0.5
# The failures after which a call tries again.
PASSING = (ConnectionFailedError, BusyError)

_jitter = random.SystemRandom()  # the shared generator's sequence is the user's


class Patience:
    def __init__(
        self, timeout: float | None, retry_time: float, is_cancelled: Callable[[], bool]
    ) -> None:
        self._timeout, self._retry_time, self._is_cancelled = timeout, retry_time, is_cancelled
        self.has_been_accepted = False  # whether any connection of the call's was
        self.renew()
        self.progress()

    def renew(self) -> None:
        """Starts the time-out afresh."""
        self._deadline = time.monotonic() + (self._timeout or math.inf)

    def progress(self) -> None:
        """Starts the retry time afresh."""
        self._give_up, self._backoff = math.inf, 0.0

    @property
    def timeout_ms(self) -> int | None:
        """What is left, for a request. None if that is more than it can say."""
        left = 1000 * (self._deadline - time.monotonic())
        return max(math.ceil(left), 1) if left < (1 << 32) - 1 else None

    def check(self) -> float:
        """Raises if the call is to end. Returns how long it may wait before it asks again."""
        if self._is_cancelled():
            raise CancelledError("the call was cancelled, or its client closed")
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise DeadlineError(f"timed out after {self._timeout:g} s", retry=True)
        return min(left, GLANCE)

    def pause(self, cause: Error) -> None:
        """Waits for the next attempt, or else raises the cause."""
        now = time.monotonic()
        self._give_up = min(self._give_up, now + self._retry_time)
        if now >= self._give_up:
            if self._retry_time:
                cause.args = (f"{cause}; gave up after {self._retry_time:g} s",)
            raise cause
        # Less a random part, so that clients that failed together return apart.
        self._backoff = min(max(2 * self._backoff, FIRST_PAUSE), LONGEST_PAUSE)
        resume = min(now + self._backoff * _jitter.uniform(0.5, 1), self._give_up)
        while (left := resume - time.monotonic()) > 0:
            time.sleep(min(left, self.check()))
