"""Save a fit as it goes, and take it up again."""

import hashlib
import os
import time

import numpy as np

from softmeans.backends import Backend
from softmeans.data.rows import Rows
from softmeans.io.atomic import check_target
from softmeans.io.model_file import load_document, plain, save_result
from softmeans.params import Params
from softmeans.solver.prepare import Problem
from softmeans.values import Block, Result

# These say where a fit runs and when it stops, not where it is going.
FREE_TO_CHANGE = frozenset(
    {"backend", "checkpoint", "max_iter", "memory_limit", "n_threads", "stop", "tol", "verbose"}
) | {"half_life", "output"}
WORK_PER_WRITE = 20  # so writing takes at most 5% of a fit's time


class Checkpoint:
    """The file `params.checkpoint` of one fit, whose data has these `fingerprints`."""

    def __init__(self, params: Params, fingerprints: dict[str, str]) -> None:
        assert params.checkpoint is not None
        check_target(params.checkpoint)
        self._path = params.checkpoint
        fixed = {name: value for name, value in plain(params).items() if name not in FREE_TO_CHANGE}
        self._identity = fixed | fingerprints
        self._next_write = -float("inf")

    def resume(self) -> Result | None:
        """Return the saved fit, or None if there is no file. Any other file is a ValueError."""
        if not os.path.exists(self._path):
            return None
        way_out = "It is left as it is: delete it to start again, or give checkpoint another path."
        try:
            result, document = load_document(self._path)
        except ValueError as error:
            raise ValueError(f"Cannot resume: {error} {way_out}") from None
        saved = document.get("checkpoint")
        if not isinstance(saved, dict):
            raise ValueError(f"{self._path} is a saved model, not a checkpoint. {way_out}")
        saved = plain(Params()) | saved  # a parameter that is newer than the file had its default
        saved.setdefault("weights", self._identity.get("weights"))  # version 1 has none
        if document["version"] == 1 and (saved["n_init"], self._identity["n_init"]) == (1, "auto"):
            saved["n_init"] = "auto"  # each is the default of its release's `KMeans`
        changed = [key for key, value in self._identity.items() if saved.get(key) != value]
        if changed:
            raise ValueError(
                f"{self._path} is the checkpoint of a fit that differs in: {', '.join(changed)}. "
                f"{way_out}"
            )
        return result

    def write(self, result: Result, final: bool = False) -> None:
        """Replace the file, unless the last write was too recent. Call `resume` first."""
        start = time.monotonic()
        if start < self._next_write and not final:
            return
        save_result(result, self._path, checkpoint=self._identity)
        end = time.monotonic()
        self._next_write = end + WORK_PER_WRITE * (end - start)


def fingerprints(problem: Problem) -> dict[str, str]:
    """Return digests that tell this data from other data. Only that of weights costs a pass."""
    engine, survey = problem.engine, problem.survey
    indices = np.unique(np.linspace(0, survey.n_rows - 1, 256).astype(np.int64))
    summary = [survey.n_rows, survey.n_positive, survey.most_weight, survey.low, survey.high]
    values = np.append([*summary, survey.missing], Rows(engine.take(indices)).packed())
    weights = engine.total(_weights_digest) % 2**64 if engine.weighted else 0
    return {"data": hashlib.sha256(values.tobytes()).hexdigest(), "weights": f"{weights:x}"}


def _weights_digest(backend: Backend, block: Block) -> int:
    """Return a sum of integers, which does not depend on the blocks and is 0 for weights of 1."""

    def of_piece(piece: Block) -> int:
        bits = backend.to_host(piece.weights).astype(np.float64).view(np.uint64)
        bits ^= np.float64(1).view(np.uint64)
        bits ^= bits >> np.uint64(32)  # round weights differ only in their high bits
        odd = np.arange(piece.offset, piece.offset + len(piece), dtype=np.uint64) * 2 + 1
        return int((bits * odd * odd * odd).sum())

    return backend.total(of_piece, block, 32)
