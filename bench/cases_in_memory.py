"""The suites on arrays in memory."""

import io
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import inputs
import numpy as np
import peers
import pytest
from jobs import iteration_jobs, jobs, shapes
from scipy.spatial.distance import cdist
from settings import ON_CPU, SCALE
from sklearn import cluster

import softmeans
from softmeans import FuzzyCMeans, KMeans
from softmeans.backends.dispatch import describe_backends
from softmeans.benchmark.workloads import blobs, noise, scikit_learn_run, textbook_run


def rows_and_start(n, d, c):
    rows = noise(n, d)
    return rows, rows[:c].copy()


def from_start(run, **options):
    return lambda given, seed: run(*given, **options)


def textbook(**params):
    return from_start(textbook_run, **({"m": 2} | ON_CPU | params))


def with_missing_values(given, seed):
    rows, start = given
    absent = np.random.default_rng(1).random(rows.shape, np.float32) < 0.1
    return textbook()((np.where(absent, np.float32("nan"), rows), start), seed)


def beside_all_peers(suite, cases, ours):
    hard = {"scikit-learn": from_start(scikit_learn_run), "faiss": from_start(peers.faiss_run)}
    fuzzy = {name: from_start(peers.package_run, package=fit) for name, fit in PACKAGES.items()}
    return iteration_jobs(suite, cases, ours, hard) + iteration_jobs(
        suite, cases, peers=fuzzy, lengths=(1, 3)
    )


def iteration():
    sizes = (2**21, 3, 8), (2**20, 16, 16), (2**18, 32, 64), (2**16, 128, 256), (2**15, 768, 64)
    ours = {f"softmeans, m = {m}": textbook(m=m) for m in (2, 1.3, 1)}
    return beside_all_peers("iteration", shapes(rows_and_start, *sizes), ours)


def growth():
    ours = {"softmeans": textbook()}
    if describe_backends()["cuda"]["available"]:
        ours["softmeans, GPU"] = textbook(backend="cuda")
    in_n = shapes(rows_and_start, *((4**k, 16, 16) for k in range(5, 11)))
    in_c = shapes(rows_and_start, *((2**15, 16, 2**k) for k in range(1, 9)))
    return beside_all_peers("growth-n", in_n, ours) + beside_all_peers("growth-c", in_c, ours)


def models():
    cases = shapes(rows_and_start, (2**20, 16, 16), (2**15, 128, 64))
    ours = {metric: textbook(metric=metric) for metric in ("euclidean", "cosine", "manhattan")}
    ours["noise cluster"] = textbook(noise_distance=20)
    ours["a tenth missing"] = with_missing_values
    ours["fuzzy and possibilistic"] = textbook(kind=softmeans.PossibilisticCMeans)
    shaped = {"Gustafson-Kessel": textbook(kind=softmeans.GustafsonKessel)}
    peer = from_start(peers.package_run, package=peers.fuzzy_c_means, kind="GK")
    return iteration_jobs("models", cases, ours) + iteration_jobs(
        "models", cases, shaped, {"the same by fuzzy-c-means": peer}, lengths=(1, 3)
    )


def family():
    """The models that have no m, beside one whose powers are general: 1 / (m − 1) is not whole."""
    cases = shapes(rows_and_start, (2**21, 3, 8), (2**20, 16, 16), (2**18, 32, 64))
    ours = {
        "FuzzyCMeans, m = 1.3": textbook(m=1.3),
        "the same by correlation": textbook(m=1.3, metric="correlation"),
        "SoftKMeans": from_start(textbook_run, kind=softmeans.SoftKMeans, temperature=2, **ON_CPU),
        "PolynomialCMeans": from_start(
            textbook_run, kind=softmeans.PolynomialCMeans, beta=0.5, **ON_CPU
        ),
    }
    return iteration_jobs("family", cases, ours)


def ellipsoids():
    cases = shapes(rows_and_start, (2**19, 3, 8), (2**17, 16, 16), (2**15, 32, 64))
    ours = {
        "GustafsonKessel": textbook(kind=softmeans.GustafsonKessel),
        "GathGeva": from_start(textbook_run, kind=softmeans.GathGeva, **ON_CPU),
    }
    theirs = {"scikit-learn GaussianMixture": from_start(peers.gaussian_mixture_run)}
    return iteration_jobs("ellipsoids", cases, ours) + iteration_jobs(
        "ellipsoids", cases, peers=theirs, lengths=(1, 3)
    )


def whole_fit(kind, **params):
    """Prepare an estimator's fit, which returns centres, labels and whether it converged."""

    def prepare(table, seed):
        rows, c, *_ = table

        def fit():
            model = kind(c, random_state=seed, **params).fit(rows)
            return model.cluster_centers_, model.labels_, getattr(model, "converged_", True)

        return fit

    return prepare


class FuzzyTable(NamedTuple):
    rows: np.ndarray
    c: int
    m: float  # as the default fit chooses it


def fuzzy_table(name):
    rows, c = inputs.load(name)
    return FuzzyTable(rows, c, FuzzyCMeans(c, **ON_CPU).fit(rows).m_)


def package_fit(table, seed, package):
    """From k-means++, as many iterations as the textbook needs from there to meet our tolerance."""
    rows, c, m = table
    start, _ = cluster.kmeans_plusplus(rows[:: len(rows) // 20_000 + 1], c, random_state=seed)
    needed = FuzzyCMeans(c, m=m, init=start, solver="bezdek", max_iter=1000, **ON_CPU).fit(rows)
    return partial(package(rows, start, m), needed.n_iter_)


def fuzzy_objective(table, fitted):
    distances = cdist(table.rows, fitted[0], "sqeuclidean")
    return {"error": float((peers.memberships(distances, table.m) ** table.m * distances).sum())}


def few():
    cases = {name: partial(fuzzy_table, name) for name in inputs.FEW_CLUSTERS}
    ours = {"softmeans": whole_fit(FuzzyCMeans, **ON_CPU)}
    fuzzy = {name: partial(package_fit, package=fit) for name, fit in PACKAGES.items()}
    hard = {"scikit-learn": whole_fit(cluster.KMeans)}
    return jobs("few", cases, ours, fuzzy, fuzzy_objective) + jobs("few", cases, peers=hard)


def squared_error(table, fitted):
    """The sum of squared distances from each row to the centre that its label names."""
    rows, (centers, labels, *converged) = table[0], fitted
    pieces = (slice(start, start + 1024) for start in range(0, len(rows), 1024))
    errors = (np.square(rows[at] - centers[labels[at]]).sum(dtype=np.float64) for at in pieces)
    return {"error": float(sum(errors)), "unconverged": not all(converged)}


def many():
    ours = {
        "softmeans KMeans": whole_fit(KMeans, **ON_CPU),
        "softmeans KMeans, quick": whole_fit(KMeans, solver="quick", **ON_CPU),
        "softmeans FuzzyCMeans": whole_fit(FuzzyCMeans, **ON_CPU),
    }
    others = {
        "faiss": peers.faiss_fit,
        "SuperKMeans, flat": partial(peers.super_k_means_fit, hierarchical=False),
        "SuperKMeans, hierarchical": partial(peers.super_k_means_fit, hierarchical=True),
        "scikit-learn KMeans": whole_fit(cluster.KMeans),
        "scikit-learn MiniBatchKMeans": whole_fit(cluster.MiniBatchKMeans),
    }
    cases = {name: partial(inputs.load, name) for name in inputs.MANY_CLUSTERS}
    return jobs("many", cases, ours, others, squared_error)


def labels():
    """Each row's nearest centre, exactly, and one hard iteration from the same centres."""

    def rows_and_centers(name):
        rows, c = inputs.load(name)
        return rows, KMeans(c, solver="quick", random_state=0, **ON_CPU).fit(rows).cluster_centers_

    def predict(given, seed):
        return partial(KMeans.from_centers(given[1], **ON_CPU).predict, given[0])

    cases = {name: partial(rows_and_centers, name) for name in inputs.MANY_CLUSTERS}
    theirs = {"scikit-learn's predict": from_start(peers.scikit_learn_predict)}
    hard = {"softmeans, one hard iteration": textbook(m=1)}
    return jobs("labels", cases, {"softmeans, predict": predict}, theirs) + iteration_jobs(
        "labels", cases, hard, lengths=(1, 3)
    )


def vocabulary():
    """Ten times the clusters, twice, on all 250,037 words."""

    def table(c):
        rows = np.ascontiguousarray(inputs.words()[:: round(1 / SCALE)])
        return rows, min(c, len(rows) // 25)

    def whole_life(table, seed):
        def call():
            rows, c = table
            model = KMeans(c, random_state=seed, **ON_CPU).fit(rows)
            softmeans.validity(model, rows)
            with tempfile.TemporaryDirectory() as folder:
                softmeans.save(model, path := Path(folder, "model.npz"))
                return softmeans.load(path).cluster_centers_, model.labels_, model.converged_

        return call

    ours = {"KMeans": whole_fit(KMeans, **ON_CPU), "with validity, save and load": whole_life}
    cases = {f"C = {c}": partial(table, c) for c in (100, 1000, 10_000)}
    return jobs("vocabulary", cases, ours, judge=squared_error)


def tiny():
    def scikit_fuzzy(table, seed):
        (rows, c), cmeans = table, pytest.importorskip("skfuzzy").cmeans
        return lambda: cmeans(rows.T, c, 2, 0.005, 1000, seed=seed)[1].argmax(axis=0)

    ours = {"softmeans": whole_fit(FuzzyCMeans)}
    return jobs("tiny", inputs.TINY, ours, {"scikit-fuzzy": scikit_fuzzy})


def drop_in():
    def prepare(table, seed, module):
        cmeans = pytest.importorskip(module).cmeans
        return partial(cmeans, *table, 1.5, error=1e-9, maxiter=30, seed=seed)

    def transposed(n, d, c):
        return blobs(n, d, c).astype(np.float64).T, c

    ours = {"softmeans.skfuzzy": partial(prepare, module="softmeans.skfuzzy")}
    theirs = {"scikit-fuzzy": partial(prepare, module="skfuzzy")}
    return jobs("dropin", shapes(transposed, (2**20, 16, 16), (2**15, 128, 64)), ours, theirs)


def calls():
    def fitted(n, d, c):
        rows = blobs(max(n, 5000), d, c, apart=max(1, 6 / d**0.5))  # clusters that touch
        return FuzzyCMeans(c, **ON_CPU).fit(rows[: max(5000, 40 * c)]), rows[:n]

    def scikit_learn(given, seed):
        return peers.scikit_learn_predict(given[1], given[0].cluster_centers_)

    def applied(function):
        return lambda given, seed: partial(function, *given)

    def plot(model, rows):
        softmeans.plot.clusters(model, rows).savefig(io.BytesIO(), format="png")

    one_row, large = shapes(fitted, (1, 3, 8)), shapes(fitted, (10**6, 3, 8), (200_000, 32, 32))
    ours = {name: applied(getattr(FuzzyCMeans, name)) for name in ("predict", "predict_proba")}
    summaries = {"validity": applied(softmeans.validity), "plot.clusters": applied(plot)}
    theirs = {"scikit-learn's predict": scikit_learn}
    return jobs("calls", one_row | large, ours, theirs) + jobs("calls", large, summaries)


def explain():
    @contextmanager
    def fitted(dtype):
        rows = blobs(max(int(10**6 * SCALE), 5000), 20, 8, apart=1.35).astype(dtype)
        with tempfile.TemporaryDirectory() as folder:
            yield FuzzyCMeans(8, **ON_CPU).fit(rows), rows, Path(folder, "report.html")

    ours = {
        "predict_proba": lambda given, seed: partial(given[0].predict_proba, given[1]),
        "top_memberships": lambda given, seed: partial(given[0].top_memberships, given[1], 2),
        "describe": lambda given, seed: partial(softmeans.describe, *given[:2]),
        "stability": lambda given, seed: partial(softmeans.stability, *given[:2]),
        "report": lambda given, seed: partial(softmeans.report, *given),
    }
    return jobs("explain", {name: partial(fitted, name) for name in ("float64", "float32")}, ours)


PACKAGES = {"fuzzy-c-means": peers.fuzzy_c_means, "scikit-fuzzy": peers.scikit_fuzzy}
SUITES = few, many, labels, vocabulary, tiny, iteration, growth, models, family, ellipsoids
SUITES += drop_in, calls, explain
JOBS = [job for suite in SUITES for job in suite()]
