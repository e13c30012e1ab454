"""The checks of a `ShortlistBackend`'s arguments, for arrays in either memory."""

from softmeans.backends.base import Shortlists

REFUSAL = "Shortlists need Euclidean or cosine fuzzy c-means with no gaps."


def check_lists(among: Shortlists | int, keep: int, n_rows: int, n_centers: int) -> None:
    """Raise ValueError unless each row gets one list, of at least `keep` places."""
    if not isinstance(among, Shortlists):
        if not 1 <= (k := among) <= n_centers:
            raise ValueError(f"k must be from 1 to the number of centres, {n_centers}; got {k}.")
    else:
        lists, groups = among
        if lists.ndim != 2 or not (k := lists.shape[1]):
            raise ValueError(f"Lists must have the shape (n, k) with k ≥ 1; got {lists.shape}.")
        if groups is None:
            if len(lists) != n_rows:
                raise ValueError(f"There are {len(lists)} lists for {n_rows} rows.")
        elif groups.shape != (n_rows,) or (
            n_rows and not 0 <= int(groups.min()) <= int(groups.max()) < len(lists)
        ):
            raise ValueError(f"Each of the {n_rows} rows needs a group from 0 to {len(lists) - 1}.")
    if not 0 <= keep <= k:
        raise ValueError(f"Cannot keep the {keep} nearest of {k} centres.")
