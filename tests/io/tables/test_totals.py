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


@pytest.mark.parametrize("label", ["Total", "{} Total", "Subtotal for {}", "Summe {}"])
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
