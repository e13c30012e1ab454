"""Tell measures from identifiers and dates, and spot numbers that may not mean what they say."""

import re
import shlex

import numpy as np

from softmeans.io.tables.base import Column
from softmeans.values import Floats
from softmeans.words import listed

_THINGS = "customer|user|row|sample|patient|order|item|product|object|gene|probe|probeset|tax"
_IDENTIFIER = re.compile(
    rf"^id\b|\bentrez|\b(({_THINGS}|pm|uu|gu)?id|(zip|post|postal) ?code|zip|phone|sku|isbn|fips)$"
)
# These also name measures (NO is a gas), so they count only where no value repeats.
_SERIAL = re.compile(
    r"^index$|\b(no|nr|num|number|idx|obs|row|key|code|serial|name|accession)$"
    r"|\b(gene|probe|probeset|transcript|feature|orf|locus|locus ?link|ncbi|hgnc)$"
    r"|^\w\w+[^abclmopruv]id$"  # subjid, but not lipid or unpaid
)
_CATEGORY_WORDS = {"label", "class", "category", "type", "group", "cluster", "code", "region"}
_YEAR_NAMES = {"year", "yr", "année", "annee", "jahr", "año", "ano", "anno", "год"}
_DATE_WORDS = {"date", "datetime", "timestamp", "datum", "fecha"}
_USUAL_MARKERS = (-99999, -9999, -999.9, -999, -99.99, -99.9, -99, 999, 9999, 99999)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [name]


def is_identifier_name(name: str) -> bool:
    return bool(_IDENTIFIER.search(" ".join(_words(name))))


def reason_to_leave_out(column: Column, sample: Floats) -> str | None:
    """Say what a column of numbers is if it is no measure, from a sample in the rows' order."""
    name, values, words = column.name, sample[~np.isnan(sample)], _words(column.name)
    if re.fullmatch(r"(input_)*(membership_\d+|top\d+_(cluster|membership))", name):
        return "an earlier result"
    if not len(values):
        return None
    low, whole = values.min(), bool((values == np.floor(values)).all())
    if (
        (words[-1] in _DATE_WORDS and low >= 10_000)
        or (words[-1] in ("time", "at") and low >= 1e9)
        or (whole and low >= 1000 and " ".join(words) in _YEAR_NAMES)
        or (whole and low >= 1900_01_01 and _are_days(values))
    ):
        return "dates"
    if not whole:
        return None
    if is_identifier_name(name):
        return "an identifier"
    count, steps = len(values), np.diff(np.sort(values))
    if count < 3 or not steps.all():
        return "an identifier" if column.labels_rows else None
    rising = bool((np.diff(values) > 0).all())
    enough = count >= (20 if steps[0] > 1 else 10 if column.position else 5)
    if rising and enough and (steps == steps[0]).all():
        return "a row counter"
    serial = _SERIAL.search(" ".join(words))
    if column.labels_rows or name in ("#", "Unnamed: 0") or (serial and (rising or count >= 20)):
        return "an identifier"
    # Among this many whole numbers in so short a range, a measure would have repeated.
    expected_repeats = count * (count - 1) / 2 / (values.max() - low + 1)
    return "an identifier" if expected_repeats >= 9 else None


def _are_days(values: Floats) -> bool:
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
    codes, markers = [], dict[float, list[str]]()
    for name, values in zip(names, sample.T, strict=True):
        if not chosen and may_be_codes(name, values):
            codes.append(name)
        elif (marker := possible_marker(values)) is not None:
            markers.setdefault(marker, []).append(name)
    notes = [
        f"{marker:g} may mark a missing value in {listed(where)}. If so, add --na={marker:g}"
        for marker, where in markers.items()
    ]
    if 0 < len(codes) < len(names):
        way = f"If so, list them in --categorical, or add --exclude {shlex.quote(','.join(codes))}"
        notes[:0] = [f"{listed(codes)} may hold codes for categories rather than measures. {way}"]
    return notes
