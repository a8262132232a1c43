"""Work in threads. Decoding, resizing and file access all release the GIL."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from tqdm import tqdm

from tada_jax.console import shows_progress
from tada_jax.errors import Problems, UserError

THREADS = min(16, os.cpu_count() or 1)


def ahead[Item, Value](
    work: Callable[[Item], Value], items: Iterable[Item], threads: int = THREADS
) -> Iterator[Value]:
    """`map(work, items)`, running a bounded way ahead of whoever consumes it."""
    pending: collections.deque[Future[Value]] = collections.deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def progress[Item](items: Iterable[Item], title: str, count: int) -> Iterator[Item]:
    """With a bar, if that is worth it and there is a terminal to show it."""
    hidden = not shows_progress()
    return iter(tqdm(items, title, count, delay=1, leave=False, disable=hidden or None))


def each[Item, Value](
    work: Callable[[Item], Value],
    items: Sequence[Item],
    title: str,
    problems: Problems,
    give_up_after: int | None = None,
) -> Iterator[Value]:
    """`ahead` with a progress bar. An item that is a user's mistake goes to `problems`."""

    def attempt(item: Item) -> Value | UserError:
        try:
            return work(item)
        except UserError as error:
            return error

    failures = 0
    for value in progress(ahead(attempt, items), title, len(items)):
        if not isinstance(value, UserError):
            yield value
            continue
        with problems.caught():
            raise value
        failures += 1
        if failures == give_up_after:
            return
