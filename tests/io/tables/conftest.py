from contextlib import ExitStack

import pytest

from softmeans.io.tables.base import Reading
from softmeans.io.tables.loading import load_chosen
from softmeans.io.tables.opening import open_table


@pytest.fixture
def load(tmp_path):
    """Load a path, or a file of this text or these bytes, as `softmeans fit` would."""

    def run(content, columns=(), exclude=(), weights=None, **reading):
        path = content
        if isinstance(content, str | bytes):
            pytest.importorskip("chardet")
            path = tmp_path / "data.csv"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = open_table(str(path), Reading(**reading), cleanup)
        return load_chosen(table, columns, exclude, weights)

    with ExitStack() as cleanup:
        yield run


@pytest.fixture
def small_batches(monkeypatch):
    """Make a few thousand rows span several batches and overflow to disk."""
    for module in ("delimited", "stored"):
        monkeypatch.setattr(f"softmeans.io.tables.{module}.BATCH_BYTES", 4096)
    monkeypatch.setattr("softmeans.io.tables.spool.MEMORY_BYTES", 10_000)
