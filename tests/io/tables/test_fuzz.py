"""The layout finder on generated tables, which it must read, and on noise, which it may refuse."""

import csv
import io

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=300,
    suppress_health_check=list(HealthCheck),
)
PIECES = [
    *'\n\n\n,,,;;\t |"#.-%0\r\0é',
    "1",
    "2.5",
    "3,5",
    "1.234",
    "NA",
    "x",
    "# ",
    "Total",
    "sep=;",
]


@seeded
@given(
    seed=st.integers(0, 2**32),
    shape=st.tuples(st.integers(3, 30), st.integers(2, 6)),
    dialect=st.sampled_from([",.", ",,", ";.", ";,", "\t.", "\t,", "|.", " .", " ,"]),
    title=st.sampled_from(["", "Results\n\n", "Run 7 of 12, final; checked\n\n", "# a, b\n\n"]),
    header=st.booleans(),
    labels=st.lists(st.text("ab ,;\"'\n\té", max_size=6), max_size=3),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_generated_table_is_read(
    load, seed, shape, dialect, title, header, labels, ending, encoding
):
    rng = np.random.default_rng(seed)
    values = rng.normal(scale=100, size=shape).round(2)
    values[tuple(rng.integers(shape))] = np.nan
    rows = [[f"{v:.2f}".replace(".", dialect[1]) for v in row] for row in values]
    if labels:
        rows = [[f"x{labels[i % len(labels)]}", *row] for i, row in enumerate(rows)]
    if header:
        rows.insert(0, [f"name{i}" for i in range(len(rows[0]))])
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if dialect[0] == " " and labels else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=dialect[0], lineterminator="\n", quoting=quoting).writerows(rows)

    numbers = load((title + text.getvalue()).replace("\n", ending).encode(encoding))

    assert_array_equal(numbers.spool.read(), values)


@seeded
@given(st.binary(max_size=60) | st.lists(st.sampled_from(PIECES), max_size=60).map("".join))
def test_noise_is_read_consistently_or_refused_by_name(load, content):
    try:
        numbers = load(content)
    except ValueError as error:
        assert "data.csv" in str(error)
        return
    assert numbers.spool.read().shape == (numbers.n_rows, len(numbers.names))
    assert sum(map(len, numbers.table.originals(typed=True))) == numbers.n_rows
    assert "line" in numbers.table.locate(numbers.n_rows - 1)
