"""The stages of gpu_report.py, each run in a process of its own.

    gpu_stages.py STAGE FINDINGS [--rehearse]

A stage appends a line of JSON to FINDINGS for each thing it learns, so a killed one loses little.
"""

import hashlib
import json
import multiprocessing
import os
import sys
import tempfile
import traceback
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import gpu_baselines
import gpu_calls
import numpy as np
import oracle
from states import make_state, plain_frame

import softmeans
from softmeans.backends import cuda, dispatch
from softmeans.backends.cpu.threads import available_cores
from softmeans.backends.cuda.memory import Memory
from softmeans.benchmark import ceilings, grid
from softmeans.benchmark.timing import best_seconds, seconds_per_iteration
from softmeans.benchmark.workloads import blobs, noise, textbook_run
from softmeans.values import Block

SHAPES = [
    (100_000_000, 3, 8),
    (20_000_000, 16, 16),
    (10_000_000, 32, 64),
    (2_000_000, 128, 256),
    (1_000_000, 768, 1024),
]
REHEARSED_SHAPES = [(200, 3, 8), (100, 32, 64)]
COPIES = 100  # the rows repeat, which spares the host from drawing billions of numbers
CHECKED_ROWS = 200
TEST_BYTES = 4 << 30  # of the card, for each process that runs tests
LIBRARIES = ("numpy", "numba", "scikit-learn", "torch", "triton", "flash-kmeans")


class Stages:
    def __init__(self, findings, rehearsing):
        self.findings, self.rehearsing = findings, rehearsing
        self.shapes = REHEARSED_SHAPES if rehearsing else SHAPES
        self.budget = 0 if rehearsing else 0.3
        self.failed = False

    def tell(self, **found):
        with open(self.findings, "a") as file:
            print(json.dumps(found), file=file)

    def device(self):
        found = dispatch.describe_backends()
        if not found["cuda"]["available"]:
            self.tell(reason=found["cuda"]["reason"])
            sys.exit(1)
        installed = {one.name: one.version for one in metadata.distributions()}
        versions = {name: installed.get(name) for name in LIBRARIES} | {"python": sys.version}
        self.tell(device=found["cuda"]["device"], backends=found, versions=versions)

    def tests(self):
        """Most of the time is compiling, so a process on each core takes the next free test."""
        count = 2
        if not self.rehearsing:
            count = min(available_cores(), cuda.open_device().card.memory // TEST_BYTES)
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        spawn = multiprocessing.get_context("spawn").Process  # CUDA does not survive a fork
        with tempfile.TemporaryDirectory() as claims:
            shards = [spawn(target=TestShard(self.tell, claims).run) for _ in range(count or 1)]
            for shard in shards:
                shard.start()
            for shard in shards:
                shard.join()
        # Status 1 means that tests failed, which the findings tell.
        self.failed = any(shard.exitcode not in (0, 1) for shard in shards)

    def exercise(self):
        """Launch each family of kernels on ragged sizes, for compute-sanitizer to watch."""
        if not self.rehearsing:
            # A pool would hide overruns.
            xp = cuda.open_device().xp
            xp.cuda.set_allocator(None)
            Memory.temporaries = lambda memory: xp.cuda.using_allocator(None)
        for _, d, c in self.shapes:
            rows = blobs(c + 131, d, c)
            for m in (2, 1.3, 1):
                self._fit_briefly(softmeans.FuzzyCMeans, rows, c, m=m).predict_proba(rows)
            self.tell(exercised=[[d, c]])
        rows = blobs(131, 5, 3).astype(np.float64)
        self._fit_briefly(softmeans.GustafsonKessel, rows, 3, m=2).transform(rows)
        rows[3::4, 1] = np.nan
        self._fit_briefly(softmeans.FuzzyCMeans, rows, 3, m=2).transform(rows)

    def sweeps(self):
        device = cuda.open_device()
        found = ceilings.gpu_ceilings(device)
        self.tell(ceilings=vars(found))
        for n, d, c in self.shapes:
            floor = 1e3 * found.sweep_seconds(n, d, c)
            self.tell(shape=[n, d, c], floor_ms=floor, bound=found.bound(c))
        for m, suffix in ((2, ""), (1.3, "_at_m_1.3"), (1, "_at_m_1")):
            self._each_shape(f"m={m}", partial(self._time_ours, device, m, "f4", suffix))
        self._each_shape("float64", partial(self._time_ours, device, 2, "f8", "_in_float64"))

    def calls(self):
        self._each_shape("calls", partial(self._time_calls, gpu_calls.main_calls))

    def other_calls(self):
        self.shapes = self.shapes[:-1]  # the last would take a minute on the CPU
        self._each_shape("other calls", partial(self._time_calls, gpu_calls.other_calls))

    def baselines(self):
        self._each_shape("torch", partial(self._time_eager, "torch", self._torch, 5))
        if "torch" in sys.modules:
            sys.modules["torch"].cuda.empty_cache()  # CuPy has a pool of its own
        # CuPy sums down the columns in a few thread blocks, so its iterations are long.
        self._each_shape("cupy", partial(self._time_eager, "cupy", self._cupy, 1))
        if find_spec("flash_kmeans") and not self.rehearsing:
            self._each_shape("flash-kmeans", self._time_flash)

    def compiled(self):
        self._each_shape("torch.compile", self._time_compiled)

    def grid(self):
        rows, clusters = ([100], [4]) if self.rehearsing else (None, [4, 16, 64])
        self.tell(grid=grid.measure_grid(rows, clusters, 16, 2, "cuda", budget=self.budget / 5))

    def _cupy(self):
        return gpu_baselines.cupy_library(cuda.open_device().xp)

    def _torch(self):
        return gpu_baselines.torch_library("cpu" if self.rehearsing else "cuda")

    def _fit_briefly(self, kind, rows, c, **params):
        params |= {"solver": "bezdek", "tol": 0, "max_iter": 1, "backend": "cuda"}
        return kind(c, init=rows[:c], **params).fit(rows)

    def _each_shape(self, name, measure):
        """A shape that fails, say for lack of memory, costs no other."""
        for n, d, c in self.shapes:
            try:
                found = measure(n, d, c)
            except Exception as error:
                traceback.print_exc()
                self.failed, found = True, {"errors": {name: repr(error)[:300]}}
            self.tell(shape=[n, d, c], **found)
            if not self.rehearsing:
                cuda.open_device().xp.get_default_memory_pool().free_all_blocks()

    def _time_ours(self, device, m, dtype, suffix, n, d, c):
        library, backend = self._cupy(), cuda.CudaBackend(device)
        rows, start = on_device(library, n, d).astype(dtype, copy=False), start_for(d, c)
        state = make_state(plain_frame(d, dtype), start.astype(float), m)
        if (m, dtype) == (2, "f4"):
            stats = backend.sweep(Block(library.upload(noise(CHECKED_ROWS, d))), state)
            require_close(stats.sums / stats.mass, oracle.step(noise(CHECKED_ROWS, d), start, 2))
        sweep = best_seconds(partial(backend.sweep, Block(rows), state), self.budget, 3)
        more = 2 if self.rehearsing else int(np.clip(0.2 / sweep, 5, 100))
        run = textbook_run(rows, start, m=m, backend="cuda")
        seconds = seconds_per_iteration(run, more, self.budget)
        return {f"ms{suffix}": 1e3 * seconds, f"sweep_ms{suffix}": 1e3 * sweep}

    def _time_calls(self, calls, n, d, c):
        for name, call in calls(cuda.open_device().xp, n, d, c):
            self.tell(shape=[n, d, c], calls={name: gpu_calls.time_call(call, self.budget / 2)})
        return {}

    def _time_eager(self, name, open_library, more, n, d, c):
        library, few = open_library(), noise(CHECKED_ROWS, d)
        start = library.upload(start_for(d, c))
        small = gpu_baselines.FuzzyRun(library, library.upload(few), start)
        require_close(one_step(small), oracle.step(few, start_for(d, c), 2))
        run = gpu_baselines.FuzzyRun(library, on_device(library, n, d), start)
        return self._baseline(name, run, more)

    def _time_compiled(self, n, d, c):
        library = self._torch()
        problem = library, on_device(library, n, d), library.upload(start_for(d, c))
        run = gpu_baselines.FuzzyRun(*problem, gpu_baselines.compiled_step())
        require_close(one_step(run), one_step(gpu_baselines.FuzzyRun(*problem)), 1e-2)
        return self._baseline("torch.compile", run)

    def _time_flash(self, n, d, c):
        library = self._torch()
        problem = library, on_device(library, n, d), library.upload(start_for(d, c))
        return self._baseline("flash-kmeans at m=1", gpu_baselines.flash_kmeans_run(*problem))

    def _baseline(self, name, run, more=5):
        return {"baselines": {name: 1e3 * seconds_per_iteration(run, more, self.budget)}}


class TestShard:
    """A pytest plugin that runs the tests that no other shard has, and tells each outcome."""

    def __init__(self, tell, claims):
        self.tell, self.claims = tell, claims

    def run(self):
        import pytest

        options = ["tests", "-m", "gpu and not slow", "-q", "-p", "no:cacheprovider", "--tb=short"]
        sys.exit(int(pytest.main(options, [self])))

    def claim(self, name):
        try:
            Path(self.claims, hashlib.sha256(name.encode()).hexdigest()).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def pytest_runtestloop(self, session):
        for item in session.items:
            if self.claim(item.nodeid):
                item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        return True

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self.tell(tests={report.outcome: [report.nodeid]})

    def pytest_collectreport(self, report):
        if report.failed and self.claim(report.nodeid):
            cause = str(report.longrepr).strip().splitlines()[-1]
            self.tell(tests={"failed": [f"{report.nodeid}: {cause}"]})


def on_device(library, n, d):
    copies = COPIES if n > 10_000 else 1
    return library.xp.tile(library.upload(noise(n // copies, d)), (copies, 1))


def start_for(d, c):
    return noise(c, d, seed=1)


def one_step(run):
    run(1)
    return run.library.download(run.centers)


def require_close(found, expected, tolerance=1e-3):
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    if not error <= tolerance:  # NaN fails too
        raise AssertionError(f"The centres after one step are off by {error:.3g}.")


def emulate_a_card():
    """Put the tests' emulator in CuPy's place, and shrink the ceilings' arrays to suit it."""
    from emulator import EmulatedCupy

    cupy = EmulatedCupy()
    cuda.device.import_cupy = lambda: cupy
    ceilings.GPU_BYTES = ceilings.CPU_BYTES = 1 << 16
    ceilings.GPU_SIDE = ceilings.CPU_SIDE = 32


if __name__ == "__main__":
    stage, findings, *flags = sys.argv[1:]
    stages = Stages(findings, flags == ["--rehearse"])
    if stages.rehearsing and stage != "tests":
        emulate_a_card()
    getattr(stages, stage)()
    sys.exit(stages.failed)
