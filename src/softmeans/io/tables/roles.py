"""Tell measures from identifiers and dates, and spot numbers that may not mean what they say."""

import re
import shlex

import numpy as np

from softmeans.values import Floats
from softmeans.words import listed

_ID_WORDS = {"id", "uuid", "guid", "zip", "zipcode", "postcode", "phone", "sku", "isbn", "fips"}
_HAVE_IDS = {"customer", "user", "row", "sample", "patient", "order", "item", "product", "object"}
_POSTAL_CODES = (["zip", "code"], ["postal", "code"], ["post", "code"])
# These also name measures (NO is a gas), so they count only where no value repeats.
_SERIAL_WORDS = {"no", "nr", "num", "number", "index", "idx", "obs", "row", "key", "code", "serial"}
_CATEGORY_WORDS = {"label", "class", "category", "type", "group", "cluster", "code", "region"}
_YEAR_NAMES = {"year", "yr", "année", "annee", "jahr", "año", "ano", "anno", "год"}
_DATE_WORDS = {"date", "datetime", "timestamp", "datum", "fecha"}
_USUAL_MARKERS = (-99999, -9999, -999.9, -999, -99.99, -99.9, -99, 999, 9999, 99999)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [name]


def is_identifier_name(name: str) -> bool:
    words = _words(name)
    joined = words[-1].endswith("id") and words[-1][:-2] in _HAVE_IDS
    return joined or words[0] == "id" or words[-1] in _ID_WORDS or words[-2:] in _POSTAL_CODES


def reason_to_leave_out(name: str, sample: Floats, first: bool) -> str | None:
    """Say what a column of numbers is if it is no measure, from a sample in the rows' order."""
    values, words = sample[~np.isnan(sample)], _words(name)
    if re.fullmatch(r"(input_)*(membership_\d+|top\d+_(cluster|membership))", name):
        return "an earlier result"
    if not len(values):
        return None
    low, whole = values.min(), bool((values == np.floor(values)).all())
    if (words[-1] in _DATE_WORDS and low >= 10_000) or (words[-1] in ("time", "at") and low >= 1e9):
        return "dates"
    if not whole:
        return None
    if len(words) == 1 and words[0] in _YEAR_NAMES and low >= 1000:
        return "dates"
    if low >= 1900_01_01 and _are_dates(values):
        return "dates"
    if is_identifier_name(name):
        return "an identifier"
    ordered = np.sort(values)
    count, steps = len(values), np.diff(ordered)
    if count < 3 or not steps.all():
        return None
    rising = bool((values == ordered).all())
    if (
        rising
        and (steps == steps[0]).all()
        and count >= (20 if steps[0] > 1 else 5 if first else 10)
    ):
        return "a row counter"
    named = words[-1] in _SERIAL_WORDS and (len(words) == 1 or words[-1] != "index")
    if (named and (rising or count >= 20)) or name in ("#", "Unnamed: 0"):
        return "an identifier"
    # Among this many whole numbers in so short a range, a measure would have repeated.
    expected_repeats = count * (count - 1) / 2 / (ordered[-1] - low + 1)
    return "an identifier" if expected_repeats >= 9 else None


def _are_dates(values: Floats) -> bool:
    """Whether whole numbers all spell a day, as 20240131 does."""
    month, day = values // 100 % 100, values % 100
    valid = (values < 2100_00_00) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    return bool(valid.all())


def may_be_codes(name: str, sample: Floats) -> bool:
    """Whether a column has a category's name, or takes only a few small whole numbers."""
    values = sample[~np.isnan(sample)]
    if _words(name)[-1] in _CATEGORY_WORDS and (values == np.floor(values)).all():
        return True
    if not len(values) or values.min() not in (0, 1) or values.max() > 10:
        return False
    distinct = np.unique(values)
    consecutive = len(distinct) > 1 and bool((np.diff(distinct) == 1).all())
    return consecutive and len(values) >= 4 * len(distinct)


def possible_marker(sample: Floats) -> float | None:
    """Return an extreme value that stands apart from a column's others, as -999 for missing."""
    distinct, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    if len(distinct) < 6:
        return None
    low, high = distinct[0], distinct[-1]
    only_negative = low < 0 <= distinct[1] and low == np.floor(low)
    apart = distinct[1] - low > high - distinct[1]
    if (low in _USUAL_MARKERS and (apart or only_negative)) or (
        counts[0] > 1 and low < 0 and (apart or (only_negative and low < -1))
    ):
        return float(low)
    return float(high) if high in _USUAL_MARKERS and high > 2 * abs(distinct[-2]) else None


def doubts(names: list[str], sample: Floats, chosen: bool) -> list[str]:
    """Return a note, with the flag that settles it, for each doubt about the columns in use."""
    notes = []
    markers: dict[float, list[str]] = {}
    codes = []
    for name, values in zip(names, sample.T, strict=True):
        if not chosen and may_be_codes(name, values):
            codes.append(name)
        elif (marker := possible_marker(values)) is not None:
            markers.setdefault(marker, []).append(name)
    if codes and len(codes) < len(names):
        notes.append(
            f"{listed(codes)} may hold codes for categories rather than measures. "
            f"If so, add --exclude {shlex.quote(','.join(codes))}"
        )
    for marker, where in markers.items():
        notes.append(
            f"{marker:g} may mark a missing value in {listed(where)}. If so, add --na={marker:g}"
        )
    return notes
