"""What a cell's text means: a number, a missing value or a word.

The patterns serve both Python's `re`, which finds a layout, and Arrow's, which reads columns.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Self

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
NOTATION = f"{GROUPING}{CURRENCIES}%−"  # what a number may have and a bare one has not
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
_NUMBER = re.compile(rf"-?[0-9]+(?:\.[0-9]+)?$|{NUMBER}")  # the usual form first, for speed
UNIT = (
    r"[kmcnuµ]?(?:m[23²³]?|g|s|l|v|w|pa|hz|mol)|°[cf]?|deg\w*|[a-z]{1,4}/[a-z]{1,4}|years?|days?"
    r"|pcs|pp[mb]|hpa|m?bar|min|h|kwh|lbs?|in|ft|mph|usd|eur|gbp"
)
_QUANTITY = re.compile(rf"[-+]?[0-9.,]+\s?(?:{UNIT})|\([0-9.,]+\)|[0-9.,]+-", re.IGNORECASE)
TOTAL = (
    r"(?:grand |sub[- ]?|sous-)?total[se]?(?: général)?|sum|(?:zwischen|gesamt)?summe|gesamt"
    r"|(?:gesamt)?ergebnis|totaal|[合小总][计計]|汇总|итого?"
)
_BOUND = re.compile(r"[<>≤≥~]=? ?[0-9.,]+")


class Kind(Enum):
    MISSING = 0
    NUMBER = 1
    WORD = 2


def kind_of(cell: str, missing: frozenset[str], units: bool = False) -> Kind:
    """Classify a cell. "<0.1" is meant as a number, and with `units` so is "12 kg"."""
    cell = cell.strip(SPACES)
    if _NUMBER.match(cell):
        return Kind.NUMBER
    if cell.lower() in missing:
        return Kind.MISSING
    is_meant = _BOUND.fullmatch(cell) or (units and _QUANTITY.fullmatch(cell))
    return Kind.NUMBER if is_meant else Kind.WORD


def filled_width(cells: list[str]) -> int:
    """Return the number of cells before the trailing ones that hold only separators."""
    width = len(cells)
    while width and not cells[width - 1].strip(SPACES + ",;"):
        width -= 1
    return width


@dataclass
class Row:
    line: int
    cells: list[str]
    kinds: list[Kind]
    filled: int  # the width without trailing empty cells
    label: str  # the first cell that is not empty
    comment: bool
    spaced: bool  # a space follows a comma, as in a sentence

    @classmethod
    def of(cls, line: int, cells: list[str], missing: frozenset[str], spaced: bool = False) -> Self:
        if comment := bool(cells and re.match(r"#[# ]|!\w+_", cells[0])):  # GEO has !Sample_title
            cells = [cells[0].lstrip("# "), *cells[1:]]
        kinds = [kind_of(cell, missing) for cell in cells]
        label = next((text for cell in cells if (text := cell.strip(SPACES))), "")
        return cls(line, cells, kinds, filled_width(cells), label, comment, spaced)

    def pick(self, columns: Iterable[int], kind: Kind = Kind.WORD) -> list[str]:
        """Return the cells of one kind in these columns."""
        return [self.cells[i] for i in columns if i < len(self.kinds) and self.kinds[i] is kind]
