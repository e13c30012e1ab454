"""Totals within a table, and the notes below it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

VALUES = np.random.default_rng(0).integers(100, 10_000, (600, 3)) / 4
TABLE = "site,x,y\n" + "".join(f"s{i},{x},{y}\n" for i, (x, y, _) in enumerate(VALUES[:12]))


def report(values, size, label):
    """Rows with a total after each group, after each three groups, and after all."""

    def line(name, rows):
        return f"{name},{rows[:, 0].sum()},{rows[:, 1].sum()},{rows[:, 2].mean()}\n"

    text = "shop,sales,costs,price\n"
    for end in range(1, len(values) + 1):
        text += line(f"shop {end}", values[end - 1 : end])
        for span in (span for span in (size, 3 * size) if end % span == 0):
            text += line(label.format(f"area{end}"), values[end - span : end])
    return text + line("Grand Total", values)


@pytest.mark.parametrize(
    "label", ["Total", "{} Total", "Subtotal for {}", "Summe {}", "{}-Sub-total", "小计"]
)
@pytest.mark.parametrize("size", [1, 2, 10])
def test_subtotals_are_skipped(load, label, size):
    numbers = load(report(VALUES[:60], size, label))
    assert_array_equal(numbers.spool.read(), VALUES[:60])
    count = 60 // size + 20 // size
    assert (
        f"Line {size + 2} and {count - 1} more were skipped: they hold totals."
        in numbers.table.notes
    )


def test_subtotals_across_batches_leave_the_rows_in_step(load, small_batches):
    text = report(VALUES, 50, "{} Total")
    numbers = load(text)
    assert_array_equal(np.concatenate(list(numbers.blocks())), VALUES)
    shops = [cell for batch in numbers.table.originals(False) for cell in batch["shop"].to_pylist()]
    assert shops == [f"shop {i}" for i in range(1, 601)]
    line = text[: text.index("shop 501,")].count("\n") + 1
    assert numbers.table.locate(500).endswith(f"line {line}")


def test_a_label_alone_makes_no_total(load):
    text = report(VALUES[:60], 10, "{} Total")
    numbers = load(text.replace("shop 14,", "Total Recall,").replace("shop 21,", "Colgate Total,"))
    assert_array_equal(numbers.spool.read(), VALUES[:60])
    assert any('"Total Recall"' in note for note in numbers.table.notes)


@pytest.mark.parametrize("size", [2, 10, 60])
@pytest.mark.parametrize("above", [False, True])
def test_totals_without_a_label_as_in_a_pivot_table(load, size, above):
    lines = []
    for group in VALUES[:60].reshape(-1, size, 3):
        rows = [group.sum(axis=0), *group] if above else [*group, group.sum(axis=0)]
        lines += [f"s,{x},{y},{z}\n" for x, y, z in rows]
    assert_array_equal(load("site,x,y,z\n" + "".join(lines)).spool.read(), VALUES[:60])


@pytest.mark.parametrize("factors", [(1, 1), (1, 2, 3), (3, 2, 1)])
def test_repeats_and_price_lists_are_no_totals(load, factors):
    lines = [f"{factor},{factor * price}\n" for price in VALUES[:20, 0] for factor in factors]
    assert load("packs,price\n" + "".join(lines)).n_rows == len(lines)


@pytest.mark.parametrize("highest", [1, 5, 50])
@pytest.mark.parametrize("seed", range(3))
def test_a_category_named_total_keeps_its_rows(load, highest, seed):
    rng = np.random.default_rng(seed)
    kinds, scores = rng.choice(["Total hip", "Knee"], 100), rng.integers(highest + 1, size=(100, 2))
    lines = [f"{kind},{a},{b}\n" for kind, (a, b) in zip(kinds, scores, strict=True)]
    assert_array_equal(load("surgery,a,b\n" + "".join(lines)).spool.read(), scores)


@pytest.mark.parametrize(
    ("gaps", "tail", "kept"), [(1, 1, 0), (1, 3, 0), (1, 4, 4), (0, 1, 1), (2, 1, 1)]
)
def test_a_few_lone_numbers_below_the_only_gap_are_notes(load, gaps, tail, kept):
    lines = [f"s,{x},{y},{z}\n" for x, y, z in VALUES[:12]]
    text = "".join([*lines[:6], "\n" * (gaps > 1), *lines[6:], "\n" * (gaps > 0)])
    assert load("site,x,y,z\n" + text + "Threshold,0.05,,\n" * tail).n_rows == 12 + kept


def test_subtotals_with_decimal_commas_under_a_column_of_years(load):
    numbers = load(
        "year;x;y\n2020;1,5;2\n2021;2,25;7\nTotal;3,75;9\n2022;4;1\n2023;1;3\nTotal;5;4\n"
    )
    assert_array_equal(numbers.spool.read(), [[1.5, 2], [2.25, 7], [4, 1], [1, 3]])


@pytest.mark.parametrize(
    "notes",
    [
        "Remarks,,\n,measured twice,by hand\n",
        "Note,measured twice,by hand\n",
        ",,\nMeasured by Ana,,\n",
        ",see the log,\n",
        "* p < 0.05,,\n",
        "All,3,4\n",
        '\n"Two lines,\nof notes",,\n',
        "\nSource: a survey, page 2, 2024\n",
        ",,\nMedian,3,4\nSD,1,2\nRows:,12,\n",
        "Mean,3,4\nMax,5,6\n(12 rows)\n",
    ],
)
def test_notes_below_the_table(load, notes):
    numbers = load(TABLE + notes)
    assert_array_equal(numbers.spool.read(), VALUES[:12, :2])
    assert "skipped" in numbers.table.notes[0]


@pytest.mark.parametrize("row", ["s12,,\n", "s12,NA,NA\n", "Max,3,4\n", "\ns12,3,\n", "\nN,3,4\n"])
def test_a_last_row_of_data_stays(load, row):
    assert load(TABLE + row).n_rows == 13


@pytest.mark.parametrize("row", ["s12,3,oops\n", "s12,3 kg,4 kg\n", "s12,oops,NA\n"])
def test_a_slip_in_the_last_row_is_no_note(load, row):
    with pytest.raises(ValueError, match=r"line 14.*cannot read"):
        load(TABLE + row)
