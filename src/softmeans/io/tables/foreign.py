"""Name what is not a table that we read, and say how to get at its rows."""

import re
import zipfile
from pathlib import Path

SIGNATURE_BYTES = 16


def _opened_by(kind: str, call: str) -> str:
    return f"{kind}. In Python, pass {call}; or save its rows as Parquet, CSV or .npy"


_HDF5 = _opened_by(
    "an HDF5 file, as .h5ad, netCDF-4 and newer .mat files are",
    'one of its arrays, such as h5py.File(path)["name"] or anndata.read_h5ad(path, backed="r")',
)
_ARCHIVE = _opened_by(
    "a NumPy archive", 'numpy.load(path)["name"], or scipy.sparse.load_npz(path) if it is sparse'
)
_FILES = {
    rb"\x89PNG|\xff\xd8\xff|II\*\0|MM\0\*": "an image. Use softmeans segment",
    rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": (
        "compressed, and not with gzip. Unpack it, or pipe it in with - as the input"
    ),
    rb"\x89HDF|MATLAB 7\.3 MAT": _HDF5,
    rb"CDF[\x01\x02\x05]\0": _opened_by("a netCDF file", 'xarray.open_dataset(path)["name"]'),
    rb"MATLAB 5\.0 MAT": _opened_by("a MATLAB file", 'scipy.io.loadmat(path)["name"]'),
    rb"%%MatrixMarket": _opened_by("a Matrix Market file", "scipy.io.mmread(path)"),
    rb"ARROW1\0\0|FEA1\0": _opened_by("a Feather file", "pandas.read_feather(path)"),
    rb"\xff\xff\xff\xff..\0\0": _opened_by("an Arrow stream", "polars.read_ipc_stream(path)"),
    rb"ORC[\0-\x08\x0b\x0e-\x1f]|ORC\n[\0-\x08]": _opened_by(
        "an ORC file", "pandas.read_orc(path)"
    ),
    rb"Obj\x01[\0-\x1f]": _opened_by("an Avro file", "polars.read_avro(path)"),
    rb"SQLite format 3\0": _opened_by("an SQLite database", "what pandas.read_sql gives"),
    rb"\x80[\x02-\x05]": _opened_by("a pickle", "what it holds, if you trust its author"),
}
_FOLDERS = {
    ("zarr.json", ".zarray", ".zgroup"): _opened_by(
        "a Zarr store", 'zarr.open(path, mode="r"), or one array of that if it is a group'
    ),
    # Like a Delta table, these keep the files of rows that were deleted.
    ("metadata/*.metadata.json",): _opened_by("an Iceberg table", "polars.scan_iceberg(path)"),
    (".hoodie",): "a Hudi table. Write its rows to Parquet with the program that made it",
}


def refuse_foreign_file(path: Path, start: bytes, label: str) -> None:
    """Raise ValueError if a file's first bytes are those of a format that is no table of ours."""
    for signature, what in _FILES.items():
        if re.match(signature, start, re.DOTALL):
            raise ValueError(f"{label} is {what}.")
    if start.startswith(b"PK") and _holds_only_arrays(path):
        raise ValueError(f"{label} is {_ARCHIVE}.")


def refuse_foreign_folder(folder: Path) -> None:
    for markers, what in _FOLDERS.items():
        if any(any(folder.glob(marker)) for marker in markers):
            raise ValueError(f"{folder} is {what}.")


def refuse_url(name: str) -> None:
    if re.match(r"[a-z][a-z0-9+]+://", name) and not Path(name).exists():
        raise ValueError(
            f"{name} is a URL, and only local paths are read. Download it, or in Python pass a "
            "pyarrow Dataset, a polars LazyFrame or a Dask collection that reads it."
        )


def _holds_only_arrays(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return {Path(name).suffix for name in archive.namelist()} == {".npy"}
    except zipfile.BadZipFile:
        return False
