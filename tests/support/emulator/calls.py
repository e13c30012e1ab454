"""The array calls that were read against CuPy's source, and the keywords that each may take.

The emulator computes with NumPy, which accepts far more, so it refuses whatever is not here. Before
adding a call, read what CuPy does with it: `einsum`, for one, is too slow there for dot products.
"""

_REDUCTION = {"axis", "keepdims"}
FUNCTIONS = {
    "arange": {"dtype"},
    "unique": {"return_index"},
    "concatenate": {"axis"},
    **dict.fromkeys(("nansum", "sum"), _REDUCTION),
    **{name: set() for name in ("ascontiguousarray", "copyto", "count_nonzero", "flatnonzero")},
    **{name: set() for name in ("isfinite", "isinf", "isnan", "log", "maximum", "minimum")},
    **{name: set() for name in ("abs", "exp", "fmax", "fmin", "nan_to_num", "sqrt", "square")},
    **{name: set() for name in ("tile", "where")},
}
METHODS = {
    "astype": {"copy"},
    "take": {"axis"},
    **{name: set() for name in ("argmax", "clip", "copy")},
    **dict.fromkeys(("all", "any", "max", "min"), _REDUCTION),
    **dict.fromkeys(("mean", "sum"), _REDUCTION | {"dtype"}),
}


def require_known(known, name, keywords=()):
    if name not in known:
        raise AttributeError(f"`{name}` is not among the CuPy calls in emulator/calls.py")
    if unknown := set(keywords) - known[name]:
        raise TypeError(f"`{name}` takes no {sorted(unknown)}; see emulator/calls.py")
