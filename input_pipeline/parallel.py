"""Work on many files at once. Threads suffice, since decoders and hashes release the interpreter's lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKERS = min(os.cpu_count() or 1, 16)
_AHEAD = 64  # results held ready, so that decoding goes on while the caller runs a batch


def map_in_order(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on several threads, never far ahead of its reader."""
    pool = ThreadPoolExecutor(_WORKERS)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > _AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def with_progress(items: Iterable[Item], total: int, description: str) -> Iterable[Item]:
    """A bar on a terminal; in a log, one line before work that may take a while."""
    if total < 100:
        return items
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    if console.is_terminal:
        return track(items, description, total, console=console, transient=True)
    console.print(f"{description}: {total:,} files", highlight=False)
    return items
