"""Parquet files, read a batch at a time in memory that does not grow with a row group."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from softmeans.io.atomic import StrPath

_BUFFER_BYTES = 1 << 16  # per column; a larger page is read whole


def describe(path: StrPath) -> tuple[pa.Schema, list[int]]:
    """Return a file's schema and the number of rows in each of its row groups."""
    with _open(path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        return file.schema_arrow, [group.num_rows for group in groups]


def read_batches(
    path: StrPath, columns: Sequence[str], batch_rows: int, groups: Sequence[int] | None = None
) -> Generator[pa.RecordBatch, None, None]:
    """Yield these columns of these row groups (by default all), in order."""
    # pyarrow.dataset's scanner can end up holding the whole file, even with read-ahead set to 0,
    # and it imports pandas. This reader decodes a batch only when asked for it.
    with _open(path) as file:
        yield from file.iter_batches(batch_rows, row_groups=groups, columns=list(columns))


@contextmanager
def _open(path: StrPath) -> Iterator[pq.ParquetFile]:
    # Given a name, pyarrow would also take it for a URL; a path here is always local.
    with pa.OSFile(str(path)) as stream:
        try:
            yield pq.ParquetFile(
                stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise ValueError(
                f"{path} is truncated, damaged or not a Parquet file ({str(error).strip()}). "
                f"Write or copy it again."
            ) from None
