"""The parts of the estimators' numpydoc that they share, written once."""

import inspect
import textwrap

# Each has its type on the first line. The defaults come from the signatures.
PARAMETERS = {
    "n_clusters": """int or "auto"
        The number of clusters, C. "auto" compares 2 to 20 by the fuzzy silhouette.""",
    "m": """float or "auto"
        The fuzzifier: 1 is hard, and more is softer. "auto" is 2, or the largest value below
        it that keeps the clusters apart.""",
    "temperature": """float or "auto"
        In the units of a squared distance; more is softer. "auto" is twice the variance of a
        column within k-means clusters, or less if two clusters would merge at that.""",
    "beta": """float or "auto"
        From 0, which is fuzzy c-means at m = 2, to 0.99, which is nearly k-means. A cluster gets
        exactly 0 if its squared distance is over 1 / beta times the least. "auto" is 0.5, or
        more if clusters would merge at that, as a few in a hundred dimensions do.""",
    "metric": """{"euclidean", "cosine", "manhattan", "correlation"}
        The distance between a row and a centre. The cosine metric takes no missing values.
        "correlation" standardises each row, and its centres are in those units.""",
    "noise_distance": """float, "auto" or None
        Rows farther than this from every centre get the label -1, and hardly move a centre.""",
    "classic": """bool
        Use the form of Krishnapuram and Keller (1993), whose centres tend to coincide.""",
    "init": """{"k-means++", "random", "random-partition"}, array of shape (C, D) or callable
        The first centres, or `init(X, n_clusters, random_state)` that returns them. These keep
        their order; otherwise clusters are sorted by centre.""",
    "fixed_centers": """array of shape (k, D) or None
        The first k centres, which stay where they are while the others are fitted.""",
    "n_init": """int or "auto"
        The number of starts. The run with the least objective is kept. "auto" is 10 for a random
        or callable `init`, and otherwise 1.""",
    "max_iter": """int
        The most iterations on all rows.""",
    "tol": """float or "auto"
        The bound of the stopping rule. 0 runs `max_iter` iterations, though a hard fit by a
        solver other than "bezdek" ends once nothing changes. "auto" is 1e-4, but from 100 clusters
        it stops at a step of a tenth of the centres' standard error.""",
    "stop": """{"centers", "memberships"}
        What `tol` bounds: the centres' step, as a share of the rows' distance to their
        centres, or the Frobenius norm of the change in memberships.""",
    "solver": """{"auto", "bezdek", "quick"}
        "bezdek" is the textbook iteration, and "auto" a faster way to a fixed point of it.
        "quick" stops short of one; its labels and objective are still exact.""",
    "backend": """{"auto", "cpu", "cuda"}
        Where to compute. "auto" takes a GPU if there is one and the job is large enough.""",
    "n_threads": """int or None
        CPU threads; None for every core. The result does not depend on it.""",
    "memory_limit": """int or str
        The most memory spent on caching a file or an iterable, in bytes or with a unit.""",
    "checkpoint": """path or None
        A file that the fit writes as it goes, and resumes from.""",
    "half_life": """float or None
        In `partial_fit`, a row counts half after this many more. None forgets nothing.""",
    "random_state": """int, NumPy generator or None
        Seeds the samples and the first centres. None gives a new seed each time.""",
    "verbose": """bool
        Print progress on standard error.""",
    "algorithm": """{"lloyd", "elkan"}
        For programs written for scikit-learn. Both give one result, by the same code.""",
    "copy_x": """bool
        Likewise without effect: X is neither copied nor changed.""",
    "output": """{"distances", "memberships"}
        What `transform` returns.""",
}

ATTRIBUTES = """\
cluster_centers_ : ndarray of shape (C, D)
    The centres, in the input's units.
labels_ : ndarray of shape (N,)
    Each row's cluster. Set only for arrays and frames.
objective_ : float
    J at `cluster_centers_`, over all rows.
history_ : ndarray of shape (n_iter_,)
    J after each iteration on all rows.
n_iter_ : int
    The number of iterations on all rows.
converged_ : bool
    Whether the stopping rule was met.
m_ : float
    The fuzzifier that was used, in models that have one.
n_clusters_ : int
    The number of clusters that was used.
backend_ : str
    "cpu" or "cuda": where the fit ran.
n_features_in_ : int
    The number of columns, D.
feature_names_in_ : ndarray of shape (D,)
    The columns' names. Set only if they had any."""


def documented[T: type](estimator: T) -> T:
    """Fill in {parameters} and {attributes} in an estimator's docstring."""
    parameters, entries = inspect.signature(estimator).parameters, []
    for name in sorted(parameters, key=list(PARAMETERS).index):
        kind, meaning = inspect.cleandoc(PARAMETERS[name]).split("\n", 1)
        default = repr(parameters[name].default).replace("'", '"')
        entries.append(f"{name} : {kind}, default={default}\n{textwrap.indent(meaning, '    ')}")
    template = inspect.cleandoc(estimator.__doc__ or "")
    estimator.__doc__ = template.format(parameters="\n".join(entries), attributes=ATTRIBUTES)
    return estimator
