"""Overlap reading with computing."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing


def read_ahead[T](items: Generator[T]) -> Generator[T]:
    """Yield the items, none of them None, while a thread fetches the next one."""
    with closing(items), ThreadPoolExecutor(1, "softmeans-read") as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item
