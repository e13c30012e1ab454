"""The suites' settings, from the environment. docs/performance.md describes them."""

import os
from pathlib import Path

import joblib


def _setting(name, default):
    return os.environ.get(f"SOFTMEANS_BENCH_{name}", default)


ROOT = Path(__file__).resolve().parents[1]
SCALE = float(_setting("SCALE", 1))
TURNS = int(_setting("TURNS", 3))
THREADS = int(_setting("THREADS", joblib.cpu_count()))
SHAPE = tuple(int(size) for size in _setting("SHAPE", "").split(",") if size)
DATA = Path(_setting("DATA", ROOT.parent / "shared" / "data"))
ON_CPU = {"backend": "cpu", "n_threads": THREADS}
