"""Save a fit as it goes, and take it up again."""

import os
import time

from softmeans.io.atomic import check_target
from softmeans.io.model_file import load_document, plain, save_result
from softmeans.params import Params
from softmeans.values import Result

# These say where a fit runs and when it stops, not where it is going.
FREE_TO_CHANGE = frozenset(
    {"backend", "checkpoint", "max_iter", "memory_limit", "n_threads", "stop", "tol", "verbose"}
) | {"output"}
WORK_PER_WRITE = 20  # so writing takes at most 5% of a fit's time


class Checkpoint:
    """The file `params.checkpoint` of one fit, whose data has this fingerprint."""

    def __init__(self, params: Params, fingerprint: str) -> None:
        assert params.checkpoint is not None
        check_target(params.checkpoint)
        self._path = params.checkpoint
        fixed = {name: value for name, value in plain(params).items() if name not in FREE_TO_CHANGE}
        self._identity = fixed | {"data": fingerprint}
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
