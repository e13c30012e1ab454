"""Find the columns that a user or a model names."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

from softmeans.io.tables.base import Column, Table, quoted
from softmeans.words import listed


class Finder:
    """Looks a name up exactly, and failing that whatever its case, spaces and underscores."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._exact: dict[str, list[Column]] = {c.name: [c] for c in table.columns}
        self._loose: dict[str, list[Column]] = {}
        for column in table.columns:
            self._loose.setdefault(_loose(column.name), []).append(column)
            if column.group:
                self._exact.setdefault(column.group, []).append(column)

    def find(self, name: str) -> list[Column]:
        """Return the column of this name, the elements of a list column, or nothing."""
        loose = self._loose.get(_loose(name), [])
        return self._exact.get(name) or (loose if len(loose) == 1 else [])

    def parse(self, values: Sequence[str], flag: str) -> list[Column]:
        """Return the columns in an option's values: names, numbers from 1 or ranges like 2-5."""
        found = []
        for value in values:
            for name in [value] if self.find(value) else filter(str.strip, value.split(",")):
                found += self.find(name.strip()) or self._numbered(name.strip(), flag)
        return list(dict.fromkeys(found))

    def _numbered(self, name: str, flag: str) -> list[Column]:
        columns = self._table.columns
        if match := re.fullmatch(r"([0-9]+)(?:-([0-9]+))?", name):
            first, last = int(match[1]), int(match[2] or match[1])
            if 1 <= first <= last <= len(columns):
                return columns[first - 1 : last]
        names = [column.name for column in columns]
        close = difflib.get_close_matches(name, names, 1)
        raise ValueError(
            f"{flag}: {self._table.label} has no column {quoted(name)}. "
            + (f"Did you mean {quoted(close[0])}?" if close else f"It has {listed(names, 30)}.")
        )


def _loose(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())
