"""When to save within an epoch: on Ctrl-C, on SIGTERM and by the clock, at the same step on every host."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import jax
import numpy as np
from jax.experimental import multihost_utils

_STEPS_BETWEEN_VOTES = 10


class Watch:
    def __init__(self, minutes: float) -> None:
        self.signal = 0  # the one that all hosts have agreed to stop on
        self._caught = 0
        self._seconds = 60 * minutes
        self.restart_clock()

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        def note(number: int, _frame: object) -> None:
            if self._caught == number == signal.SIGINT:
                raise KeyboardInterrupt  # a second Ctrl-C does not wait
            self._caught = number

        # Python lets only the main thread set handlers.
        on_main = threading.current_thread() is threading.main_thread()
        before = {
            number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM) if on_main
        }
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def restart_clock(self) -> None:
        self._due = time.monotonic() + self._seconds

    def should_save(self, step: int) -> bool:
        return (jax.process_count() == 1 or step % _STEPS_BETWEEN_VOTES == 0) and self.poll()

    def poll(self) -> bool:
        """Whether any host has caught a signal or is due to save. All hosts must call this together."""
        vote = [self._caught, time.monotonic() >= self._due]
        if jax.process_count() > 1:
            vote = multihost_utils.process_allgather(np.array(vote, np.int32)).max(axis=0)
        self.signal = int(vote[0])
        return any(vote)


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, after its state was saved."""

    def __init__(self, number: int, step: int) -> None:
        super().__init__(f"Stopped and saved at step {step}. Run the same command to resume.")
        self.signal = number
