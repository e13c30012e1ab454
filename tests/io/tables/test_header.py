"""Remarks above a table, and headers of several rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

VALUES = np.random.default_rng(0).normal(20, 3, (30, 6)).round(2)
GENES = [f"gene{i}" for i in range(len(VALUES))]


def text(width, delimiter=",", labelled=True, header=True):
    frame = pd.DataFrame(VALUES[:, :width], pd.Index(GENES, name="gene"), list("abcdef"[:width]))
    return frame.to_csv(sep=delimiter, index=labelled, header=header)


@pytest.mark.parametrize(
    "remarks",
    [
        "Survey, final\n",
        "Survey of the north, east and south, final, checked\n",
        "Station 12, 45.2, 300\n",
        "Exported by Ana, 2024, 12 samples\nChecked by Bo, Cy, and Di\n",
        "% depth, 3, 4, 5\n% see the log, page 2\n",
        "Run,7,12\n",
        "Run,7\nGain,2\nRate,1000\nDepth,3\n\n",
    ],
)
@pytest.mark.parametrize("delimiter", ",;\t")
def test_remarks_with_commas(load, remarks, delimiter):
    for width, labelled in [(2, False), (2, True), (3, False), (3, True), (6, True)]:
        numbers = load(remarks + text(width, delimiter, labelled))
        assert numbers.names == list("abcdef"[:width])
        assert_array_equal(numbers.spool.read(), VALUES[:, :width])


@pytest.mark.parametrize("times", [["early", "late"], [0, 10], [0, 15, 60]])
@pytest.mark.parametrize("index_name", [None, "gene"])
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_levels_of_names_are_joined(load, tmp_path, times, index_name, suffix):
    path = tmp_path / f"a{suffix}"
    for levels in [["treated", "control"], times], [times[:2], ["low", "mid", "high"]]:
        columns = pd.MultiIndex.from_product(levels)
        frame = pd.DataFrame(VALUES[:, : len(columns)], pd.Index(GENES, name=index_name), columns)
        if suffix == ".xlsx":
            pytest.importorskip("python_calamine")
        frame.to_csv(path) if suffix == ".csv" else frame.to_excel(path)
        numbers = load(path)
        assert numbers.names == [f"{upper} {lower}" for upper, lower in columns]
        assert_array_equal(numbers.spool.read(), frame)


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("gene,size,\n,a,b\n", ["a", "b"]),
        ("gene,a,b\n,stone,knots\n", ["a", "b"]),
        ("gene,a,b\ntext,float,float\n", ["a", "b"]),
        ("gene,a,b\n,mm,kg\n,mean,mean\n\n", ["a", "b"]),
        ("gene,mass,mass\n,g,kg\n", ["mass g", "mass kg"]),
    ],
)
def test_more_rows_of_a_header(load, header, names):
    numbers = load(header + text(2, header=False))
    assert (numbers.names, list(numbers.left_out)) == (names, ["gene"])
    assert_array_equal(numbers.spool.read(), VALUES[:, :2])


def test_either_of_two_full_rows_of_names_can_be_chosen(load):
    content = "a,b\nlength,width\n" + text(2, labelled=False, header=False)
    with pytest.raises(ValueError, match=r"(?s)line 2.*--header-row"):
        load(content)
    for line, names in (1, ["a", "b"]), (2, ["length", "width"]):
        numbers = load(content, header_row=line)
        assert (numbers.names, numbers.n_rows) == (names, len(VALUES))


@pytest.mark.parametrize("label", ["TIME", "Time (min)", "hours"])
@pytest.mark.parametrize(
    "times", ["0,10,20,30,40,50", "0,0.5,2,8,24,72", "0,0,5,5,9,9", "0,1,4,0,1,4"]
)
def test_a_row_of_times_is_no_gene(load, label, times):
    numbers = load(text(6).replace("\n", f"\n{label},{times}\n", 1))
    assert_array_equal(numbers.spool.read(), VALUES)
    assert numbers.table.notes == [f"Line 2 was skipped: it holds the {label} of each column."]


@pytest.mark.parametrize("row", ["time,3,1,4,1,5,9", "gene,17.1,18.2,19.3,20.4,21.5,22.6"])
def test_a_first_row_with_one_sign_of_a_heading_is_data(load, row):
    assert load(text(6).replace("\n", f"\n{row}\n", 1)).n_rows == len(VALUES) + 1


def test_an_axis_without_a_telling_label_reads_two_ways(load):
    content = text(6).replace("\n", "\ndose,1,2,5,10,50,100\n", 1)
    with pytest.raises(ValueError, match=r"--header-row 1 --skip-rows 2 .* --skip-rows 0 for data"):
        load(content)
    numbers = load(content, header_row=1, skip_rows=2)
    assert (numbers.names, numbers.n_rows) == (list("abcdef"), len(VALUES))
    assert numbers.table.notes == []
    assert load(content, skip_rows=0).n_rows == len(VALUES) + 1


@pytest.mark.parametrize("content", ["a,b\n1,2\nx,y\n3,4\n5,7\n", "x,1\ny,oops\nz,3\nw,4\nv,6\n"])
def test_data_above_a_row_of_words_is_not_taken_for_remarks(load, content):
    with pytest.raises(ValueError, match="cannot read"):
        load(content)


@pytest.mark.parametrize(
    ("header", "width"),
    [
        ("gene,a,b\nTIME,0,10\n", 2),
        ("gene,a,b,c\nTIME,30,0,10\n", 3),
        ("gene,a,b,c\nTIME,0h,1h,4h\n", 3),
        ("gene,a,b,c\nEWEIGHT,1,1,1\n", 3),
        ("gene,a,b,c,d\nTIME,0,0,6,6\nreplicate,1,2,1,2\n", 4),
        ("Price,a,b\nTicker,AAPL,AAPL\nDate,,\n", 2),
        ("!Sample_title,x,y\n" + "!Sample_taxid,9606,9606\n" * 400 + "!table_begin\nID,a,b\n", 2),
    ],
)
def test_headers_that_other_programs_write(load, header, width):
    numbers = load(header + text(width, header=False))
    assert numbers.names == list("abcd"[:width])
    assert_array_equal(numbers.spool.read(), VALUES[:, :width])


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (",v,v,v,v\nt,0,10,20,40\ngene,,,,\n", ["v 0", "v 10", "v 20", "v 40"]),
        (",T,T,T,C\n,0,10,20,0\n", ["T 0", "T 10", "T 20", "C"]),
        (",T,,C,\ngene,2020,2021,2020,2021\n", ["T 2020", "T 2021", "C 2020", "C 2021"]),
    ],
)
def test_a_lower_level_of_numbers(load, header, names):
    numbers = load(header + text(4, header=False))
    assert numbers.names == names
    assert_array_equal(numbers.spool.read(), VALUES[:, :4])


@pytest.mark.parametrize("row", ["0,0,0,0", "0,3,0,5", "0,1,0,1", "1,2,3,9"])
def test_counts_below_repeated_names_are_data(load, row):
    counts = np.random.default_rng(0).poisson(0.7, (60, 4))
    rest = "".join(f"g{i},{','.join(map(str, values))}\n" for i, values in enumerate(counts))
    assert load(f"gene,ctrl,ctrl,drug,drug\nfirst,{row}\n{rest}").n_rows == 61


@pytest.mark.parametrize("word", ["ARROW1", "PAR1", "PAR1x", "GIF89a", "FEA1", "ORC", "MZ", "ID3"])
@pytest.mark.parametrize("delimiter", ",\t")
def test_a_first_name_may_be_a_formats_signature(load, word, delimiter):
    content = f"{word}{delimiter}b\n" + text(2, delimiter, labelled=False, header=False)
    assert load(content).names == [word, "b"]
