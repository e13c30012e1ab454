"""Importing softmeans leaves the rest of the process as it was."""

import json
import subprocess
import sys

# The libraries come first, so that what they change when imported is not laid at our door.
PROBE = """
import atexit, codecs, csv, gc, importlib, json, locale, logging, os, pkgutil, signal, sys
import threading, warnings

for library in sys.argv[1:]:
    importlib.import_module(library)
import matplotlib, numba, numpy, PIL.Image, pyarrow, sklearn, threadpoolctl

registered = []
codecs.register = codecs.register_error = atexit.register = lambda *args: registered.append(args)


def settings():
    return {
        "environment": dict(os.environ),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "codecs and exit handlers": registered,
        "csv": (csv.field_size_limit(), csv.list_dialects()),
        "warnings": (warnings.filters, warnings.showwarning),
        "logging": (logging.root.level, logging.root.handlers),
        "interpreter": (sys.path, sys.excepthook, sys.getrecursionlimit(), gc.get_threshold()),
        "process": (os.getcwd(), locale.setlocale(locale.LC_ALL), threading.active_count()),
        "numpy": (numpy.geterr(), numpy.get_printoptions(), numpy.random.get_state()[1:3]),
        "numba": {name: value for name, value in vars(numba.config).items() if name.isupper()},
        "blas": [pool["num_threads"] for pool in threadpoolctl.threadpool_info()],
        "pyarrow": (pyarrow.cpu_count(), pyarrow.io_thread_count()),
        "scikit-learn": sklearn.get_config(),
        "matplotlib": dict.copy(matplotlib.rcParams),
        "pillow": PIL.Image.MAX_IMAGE_PIXELS,
    }


before = {name: repr(value) for name, value in settings().items()}
import softmeans

modules = [found.name for found in pkgutil.walk_packages(softmeans.__path__, "softmeans.")]
for module in modules:
    if module != "softmeans.__main__":
        importlib.import_module(module)
changed = [name for name, value in settings().items() if repr(value) != before[name]]
print(json.dumps({"modules": modules, "changed": changed}))
"""
LIBRARIES = [
    *("chardet", "dask.array", "joblib", "matplotlib.pyplot", "numba.extending"),
    *("pyarrow.dataset", "pyarrow.parquet", "rich.console", "sklearn.cluster", "typer"),
]


def test_importing_every_module_changes_nothing_process_wide():
    report = json.loads(subprocess.check_output([sys.executable, "-c", PROBE, *LIBRARIES]))
    assert "softmeans.io.tables.text" in report["modules"]
    assert report["changed"] == []
