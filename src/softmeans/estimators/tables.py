"""Turn arrays, frames and lists into arrays of numbers, under scikit-learn's checks of columns."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, validate_data

from softmeans.data.sparse import is_sparse
from softmeans.data.store import is_store

# How pandas and polars name the types that would pass as integers, or fail obscurely.
_NOT_NUMBERS = ("date", "time", "duration", "period", "str", "large_str", "enum", "categorical")


def checked_table(estimator: Any, X: Any, reset: bool) -> Any:
    """Return X as an array. `reset` records its columns on `estimator`, else they must match."""
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and X.ndim == 2 and X.size:
        # The values are checked by the first pass, and converted by none.
        if reset or _has_fitted_width(estimator, X):
            return X
        return validate_data(estimator, X, reset=False, skip_check_array=True)
    if is_sparse(X) or is_store(X):  # its source checks it
        return X if reset else validate_data(estimator, X, reset=False, skip_check_array=True)
    if not reset and _has_fitted_columns(estimator, X):
        # scikit-learn's check of the names takes several times as long as a small prediction.
        rows = X.to_numpy()
        if rows.dtype.kind == "f" and rows.size:
            return rows
    dtypes = set(X.dtypes) if hasattr(X, "columns") and hasattr(X, "dtypes") else None
    if dtypes and any(map(_is_not_number, dtypes)):
        pairs = zip(X.columns, X.dtypes, strict=True)
        named = ", ".join(f'"{name}" ({dtype})' for name, dtype in pairs if _is_not_number(dtype))
        raise ValueError(f"These columns do not hold numbers: {named}. Drop or convert them.")
    if dtypes and len(X) and all(isinstance(t, np.dtype) and t.kind in "iuf" for t in dtypes):
        # The full check looks at each column several times, which costs more than a small fit.
        return validate_data(estimator, X, reset=reset, skip_check_array=True).to_numpy()
    if reset and dtypes is None and not hasattr(X, "columns"):
        rows = check_array(X, ensure_all_finite=False, estimator=estimator)
    else:
        rows = validate_data(estimator, X, reset=reset, ensure_all_finite=False)
    return rows.astype(np.float64) if rows.dtype == object else rows  # None is missing


def _has_fitted_width(estimator: Any, X: Any) -> bool:
    """Whether an array without names is all that the model expects."""
    return X.shape[1] == estimator.n_features_in_ and not hasattr(estimator, "feature_names_in_")


def _has_fitted_columns(estimator: Any, X: Any) -> bool:
    """Whether X is a pandas frame with just the model's columns, in order."""
    if not (hasattr(estimator, "feature_names_in_") and hasattr(X, "iloc") and X.ndim == 2):
        return False
    return bool(X.columns.tolist() == estimator.feature_names_in_.tolist())


def _is_not_number(dtype: Any) -> bool:
    return str(dtype).lower().startswith(_NOT_NUMBERS)
