"""A Delta table, whose log says which of its Parquet files hold its rows."""

from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from softmeans.extras import require

LOG = "_delta_log"
_WAY_OUT = "Write its rows to Parquet with the program that made it, and pass those files."


def live_files(root: Path) -> dict[Path, dict[str, pa.Scalar]]:
    """Return the files of the latest version, each with a value for every column of the table.

    That value stands in for a column that the file lacks: it is the partition's, or else null.
    """
    deltalake = require("deltalake", "delta")
    try:
        table = deltalake.DeltaTable(root.absolute().as_uri())
        if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
            raise ValueError(f"The Delta table {root} uses column mapping. {_WAY_OUT}")
        may_hide_rows = "deletionVectors" in (table.protocol().reader_features or ())
        if may_hide_rows and any(batch.num_rows for batch in table.deletion_vectors()):
            raise ValueError(
                f"The Delta table {root} hides deleted rows by deletion vectors. "
                f"Remove them from its files with REORG TABLE ... APPLY (PURGE)."
            )
        added = pa.table(table.get_add_actions(flatten=True))
        nulls = {field.name: pa.scalar(None) for field in table.schema().fields}
        keys = table.metadata().partition_columns
    except (deltalake.exceptions.DeltaError, OSError) as error:
        raise ValueError(
            f"{root} is a Delta table, but its log cannot be read ({error}). {_WAY_OUT}"
        ) from None

    files = {}
    for row, name in enumerate(added["path"].to_pylist()):
        if not (path := root / unquote(name)).is_file():
            raise ValueError(
                f"The log of the Delta table {root} lists {name}, which is not in that folder. "
                "Copy the whole table again."
            )
        files[path] = nulls | {key: added[f"partition.{key}"][row] for key in keys}
    return files
