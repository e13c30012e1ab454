"""What a cell's text means: a number, a missing value or a word.

The patterns serve both Python's `re`, which finds a layout, and Arrow's, which reads columns.
"""

import re
from enum import Enum

# fmt: off
MISSING = frozenset({
    "", "na", "n/a", "n.a.", "n.a", "#n/a", "#n/a n/a", "#na", "<na>", "nan", "-nan", "+nan",
    "null", "(null)", "#null!", "\\n", "none", "nil", "missing", "unknown", "undefined",
    "(blank)", "not available", "no data", "nd", "n.d.", "n/d", "#nv", "k.a.", "1.#qnan",
    "-1.#ind", "?", ".", "..", "...", "…", ":", "-", "--", "---", "–", "—", "*", "**", "***",
    "****", "*****",
})
# fmt: on
SPACES = " \t\n\u00a0\u202f\u2009\u2028\u3000\u200b\ufeff\x00\x1a"  # and exports' padding
CURRENCIES = "$€£¥₹"
GROUPING = " '\u2019\u00a0\u202f\u2009"  # between thousands, besides the mark that is not decimal
OTHER_MARK = {".": ",", ",": "."}


def number_pattern(mark: str) -> str:
    """Return a pattern for a whole cell that holds a number with this decimal mark."""
    grouped = "[1-9][0-9]{0,2}(?:(?:[%s][0-9]{3})+|(?:[%s][0-9]{3})+)"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else ""
    whole = f"(?:[0-9]+|{grouped % (OTHER_MARK[mark], GROUPING)}{lakhs})"
    digits = f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    sign, gap = "[-+−]?", "[ \u00a0\u202f]?"
    prefix = f"(?:{sign}(?:[{CURRENCIES}]{gap})?|[{CURRENCIES}]{gap}{sign})"
    return f"^(?:{prefix}{digits}(?:{gap}[%{CURRENCIES}])?|{sign}(?i:inf|infinity))$"


NUMBER = f"{number_pattern('.')}|{number_pattern(',')}"
_NUMBER = re.compile(NUMBER)
UNIT = (
    r"[kmcnuµ]?(?:m[23²³]?|g|s|l|v|w|pa|hz|mol)|°[cf]?|deg\w*|[a-z]{1,4}/[a-z]{1,4}|years?|days?"
    r"|pcs|pp[mb]|hpa|m?bar|min|h|kwh|lbs?|in|ft|mph|usd|eur|gbp"
)
_QUANTITY = re.compile(rf"[-+]?[0-9.,]+\s?(?:{UNIT})|\([0-9.,]+\)|[0-9.,]+-", re.IGNORECASE)
TOTAL = r"(?:grand |sub)?totals?(?: général)?|sum|summe|gesamt|totale|totaal|合计|合計|итого"
_BOUND = re.compile(r"[<>≤≥~]=? ?[0-9.,]+")


class Kind(Enum):
    MISSING = 0
    NUMBER = 1
    WORD = 2


def kind_of(cell: str, missing: frozenset[str]) -> Kind:
    """Classify a cell. A bound such as "<0.1" counts as a number, since it stands among them."""
    cell = cell.strip(SPACES)
    if _NUMBER.match(cell):
        return Kind.NUMBER
    if cell.lower() in missing:
        return Kind.MISSING
    return Kind.NUMBER if _BOUND.fullmatch(cell) else Kind.WORD


def kind_in_column(cell: str, missing: frozenset[str]) -> Kind:
    """Classify a cell below the header, where "12 kg" or "(12)" is meant as a number too."""
    kind = kind_of(cell, missing)
    return Kind.NUMBER if kind is Kind.WORD and _QUANTITY.fullmatch(cell.strip(SPACES)) else kind


def filled_width(cells: list[str]) -> int:
    """Return the number of cells before the trailing ones that hold only separators."""
    width = len(cells)
    while width and not cells[width - 1].strip(SPACES + ",;"):
        width -= 1
    return width
