"""A file as people save it gives the clean file's numbers, or a message that names the cause."""

import csv
import gzip
import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

NAN = np.nan
CLEAN = "name,a,b\nfirst,1.5,2000\nsecond,-0.25,4\nthird,7,1234.5\n"
VALUES = [[1.5, 2000], [-0.25, 4], [7, 1234.5]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
BODY = "1.5,2.5\n3.5,4.25\n7.5,1.5\n2.5,9.5\n"
BODY_VALUES = [[1.5, 2.5], [3.5, 4.25], [7.5, 1.5], [2.5, 9.5]]

FORMS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-le"),
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons": CLEAN.replace(",", ";"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "decimal commas and spaces": EUROPEAN.replace(";", " "),
    "quoted decimal commas": 'name,a,b\nfirst,"1,5",2000\nsecond,"-0,25",4\nthird,7,"1234,5"\n',
    "thousands commas": CLEAN.replace("2000", '"2,000"').replace("1234.5", '"1,234.5"'),
    "thousands points": EUROPEAN.replace("2000", "2.000").replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("2000", "2\xa0000").replace("1234", "1 234"),
    "currency": CLEAN.replace("2000", '"$2,000"').replace(",4", ",$4").replace("1234", "$1234"),
    "percent": "name,a,b\nfirst,1.5%,2000\nsecond,-0.25%,4\nthird,7%,1234.5\n",
    "true minus": CLEAN.replace("-", "−"),
    "exponents": CLEAN.replace("2000", "2E+03").replace("-0.25", "-.25"),
    "sep line": "sep=;\n" + EUROPEAN,
    "spaces after commas": 'name, a, b\n"first, or so", 1.5, 2000\nsecond, "-0.25", 4\n'
    "third, 7 , 1234.5\n",
    "title": "Survey of 2024, final\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "metadata": "Exported,2024-01-31\nRows,3\n\n" + CLEAN,
    "long remarks": "# a remark, 1, 2\n" * 500 + CLEAN,
    "group names": ",size,size\n" + CLEAN,
    "units": CLEAN.replace("b\n", "b\n,mm,kg\n"),
    "dashes for units": CLEAN.replace("b\n", "b\n,-,-\n"),
    "blank rows": CLEAN.replace("\nsecond", "\n\n  \n,,\nsecond") + ",,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "some trailing separators": CLEAN.replace("2000", "2000,,"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "footnote": CLEAN + "\nSource: a survey\n",
    "totals": CLEAN + "Total,8.25,3238.5\n",
    "line break in a cell": CLEAN.replace("second", '"sec\n""ond"",1,2"'),
    "inch mark": CLEAN.replace("second", 'a 5" pipe'),
    "end-of-file byte": CLEAN + "\x1a",
    "aligned": " name      a       b\n first   1.5    2000\nsecond -0.25  4\n third 7\t1234.5 \n",
    "aligned with spaces in names": "city         a      b\nNew York     1.5    2000\n"
    "Rome         -0.25  4\nSan Luis Sur  7      1234.5\n",
    "R's write.table": '"a" "b"\n"p q" 1.5 2000\n"r" -0.25 4\n"s" 7 1234.5\n',
    "savetxt": "# a b\n1.5 2000\n-0.25 4\n7 1234.5\n",
    "savetxt with commas": "# made today\n# a,b\n1.5,2000\n-0.25,4\n7,1234.5\n",
    "markdown": "| a | b |\n|---|---|\n| 1.5 | 2000 |\n| -0.25 | 4 |\n| 7 | 1234.5 |\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_form_gives_the_clean_result(load, form):
    numbers = load(FORMS[form])
    assert numbers.names == ["a", "b"]
    assert_array_equal(numbers.spool.read(), VALUES)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Coût pièce", "cp1252"), ("año", "cp1252"), ("µm", "cp1252"), ("Длина тела", "cp1251")],
)
def test_windows_encodings(load, name, encoding):
    assert load(CLEAN.replace(",a,", f",{name},").encode(encoding)).names == [name, "b"]


def test_first_accent_far_into_the_file(load):
    text = "name,a,b\n" + "x,1.5,2.5\n" * 150_000 + "Zoë,3,4\n"
    batches = list(load(text.encode("cp1252")).table.originals(typed=False))
    assert batches[-1].column("name")[-1].as_py() == "Zoë"


@pytest.mark.parametrize("gap", ["", " ", "NA", "n/a", "NaN", "null", "#N/A", "-", "?", "***", "."])
def test_spellings_of_missing(load, gap):
    assert_array_equal(
        load(f"a,b\n{gap},1\n2.5,{gap}\n3,4\n").spool.read(), [[NAN, 1], [2.5, NAN], [3, 4]]
    )


def test_own_spellings_of_missing(load):
    numbers = load("a;b\n-200,0;1\n2,5;see note\n3;-200\n", na=["see note", "-200"])
    assert_array_equal(numbers.spool.read(), [[NAN, 1], [2.5, NAN], [3, NAN]])


@pytest.mark.parametrize(
    ("text", "names", "values"),
    [
        ("1,2\n3,-4\n", ["column_1", "column_2"], [[1, 2], [3, -4]]),
        ("1,72;\n1,8;\n", ["column_1"], [[1.72], [1.8]]),
        ("Rate,1000\nChannels,2\n\nx,y\n" + BODY, ["x", "y"], BODY_VALUES),
        ("n,x,y\nTotal,4,7\na,1,2\nb,3,5\n", ["x", "y"], [[1, 2], [3, 5]]),
        ("1,2,3\n4,5,6\n", ["column_1", "column_2", "column_3"], [[1, 2, 3], [4, 5, 6]]),
        ("A title\n\n1.5,2\n3,4\n", ["column_1", "column_2"], [[1.5, 2], [3, 4]]),
        ("x,NA,NA\ny,1,2\nz,3,5\n", ["column_2", "column_3"], [[NAN, NAN], [1, 2], [3, 5]]),
        ("0,1\n0.5,2.5\n3.5,4\n", ["0", "1"], [[0.5, 2.5], [3.5, 4]]),
        ("land,2019,2020\nx,1.5,2\ny,4.5,3\n", ["2019", "2020"], [[1.5, 2], [4.5, 3]]),
        ("height\n1.72\n1.8\n", ["height"], [[1.72], [1.8]]),
        ("height\n1,72\n2\n1,8\n", ["height"], [[1.72], [2], [1.8]]),
        ("x,x,\n1,2,3\n6,5,9\n", ["x", "x_2", "column_3"], [[1, 2, 3], [6, 5, 9]]),
        ("a,b\n1.125,2.375\n3.625,4.875\n", ["a", "b"], [[1.125, 2.375], [3.625, 4.875]]),
        (
            "1,5 NA\n2,5 3,25\n4,5 6,5\n",
            ["column_1", "column_2"],
            [[1.5, NAN], [2.5, 3.25], [4.5, 6.5]],
        ),
        ("Route 66\t1.5\nRoute 9\t2\n", ["column_2"], [[1.5], [2]]),
        ("# a remark\n\n1.5 2\n3 4\n", ["column_1", "column_2"], [[1.5, 2], [3, 4]]),
        ("a,b\n1,2\n", ["a", "b"], [[1, 2]]),
    ],
)
def test_headers(load, text, names, values):
    numbers = load(text)
    assert numbers.names == names
    assert_array_equal(numbers.spool.read(), values)


@pytest.mark.parametrize(
    ("text", "message", "flags", "values"),
    [
        ("a;b\n1.234;5.678\n", "line 2.*--decimal", {"decimal": ","}, [[1234, 5678]]),
        ("a;b\n1,234;5,678\n", "line 2.*--decimal", {"decimal": ","}, [[1.234, 5.678]]),
        ("x\n1,72\n1,8\n", "--decimal ,.*--delimiter ,", {"decimal": ","}, [[1.72], [1.8]]),
        ("x\n1,72\n1,8\n", "one number or more", {"delimiter": ","}, [[1, 72], [1, 8]]),
        ("x\n1 200\n3 400\n", "--delimiter tab", {"delimiter": "tab"}, [[1200], [3400]]),
        ("a,b\nc,d\n1,2\n3,5\n", "line 2.*--header-row", {"header_row": 2}, [[1, 2], [3, 5]]),
        ("1,72\n2,05\n", "one number or more", {"decimal": ","}, [[1.72], [2.05]]),
        ("1,72\nNA\n1,8\n", "--decimal , for one", {"decimal": ","}, [[1.72], [NAN], [1.8]]),
        ("1,2\n3,4\n", "--delimiter , for more", {"delimiter": ","}, [[1, 2], [3, 4]]),
        ("1.234,5 €\n9,5 €\n", "--decimal , for one", {"decimal": ","}, [[1234.5], [9.5]]),
        ("Heights\n\n1,72\n1,8\n", "--decimal , for one", {"decimal": ","}, [[1.72], [1.8]]),
        ("Height, m\n1,72\n1,8\n", "--decimal , for one", {"decimal": ","}, [[1.72], [1.8]]),
        ("1,234\n2,345\n", "thousands", {"delimiter": "tab", "decimal": "."}, [[1234], [2345]]),
        ("1 200\n3 400\n", "--delimiter tab", {"delimiter": "tab"}, [[1200], [3400]]),
        ("2024,\n" + BODY, "line 1.*--skip-rows 1", {"skip_rows": 1}, BODY_VALUES),
        ("2024,\n" + BODY, "--skip-rows 0", {"skip_rows": 0}, [[2024, NAN], *BODY_VALUES]),
        ("Run\n4,2\n\n" + BODY, "line 2.*--skip-rows 2", {"skip_rows": 2}, BODY_VALUES),
        ("Survey,2024\n" + BODY, "line 1.*--skip-rows", {"skip_rows": 1}, BODY_VALUES),
        ("a~b\n1~2\n3~5\n", "--delimiter", {"delimiter": "~"}, [[1, 2], [3, 5]]),
    ],
)
def test_ambiguity_names_the_flag_that_settles_it(load, text, message, flags, values):
    with pytest.raises(ValueError, match=f"(?s){message}"):
        load(text)
    assert_array_equal(load(text, **flags).spool.read(), values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of numbers"),
        ("a,b\n1,2\n\n3,see note\n5,6\n", 'line 4, column "b": cannot read "see note"'),
        ("a,b\nx,oops\ny,2\nz,3\n", 'line 2, column "b": cannot read "oops"'),
        ("oops,2\n3,4\n5,7\n", 'line 1, column "column_1": cannot read "oops"'),
        ("a,b\n1,<0.1\n2,<0.1\n3,0.4\n", 'line 2, column "b": cannot read "<0.1"'),
        ("a,b\n1,12 kg\n2,7 kg\n", 'line 2, column "b": cannot read "12 kg"'),
        ("a;b\n" + "2,6;1,360\n2;955\n" * 60, 'column "b".*decimals or thousands'),
        ('n,b\n"x\ny",1\nz,inf\n', 'line 4, column "b": the value is infinite'),
        ("a,b\n1,5%\n2,0.07\n", "line 3.*mixes percentages"),
        ("a,b\n1,2\n3,4\n5,6\n7,8,9\n", "line 5: the row has 3 cells"),
        ("a,b,c\n1,2,3\n3,4,5\n5,6,7\n7,8", "line 5: the row has 2 cells"),
        ('n,b\nw,0\n"x,1\ny,2\n"z,3\nv,4\nu,5\n', "line 3: a cell opens a quote"),
        ("a,b\n1.5,2\n" + '2.5,3\n"3,5",4\n', "line 4.*3,5"),
        (gzip.compress(CLEAN.encode())[:-12], "incomplete gzip"),
        (b"\x89PNG\r\n\x1a\n", "softmeans segment"),
    ],
)
def test_faults_are_named_with_their_place(load, text, message):
    with pytest.raises(ValueError, match=message):
        load(text)


def test_many_pairs_of_whole_numbers_are_told_from_decimal_commas(load):
    pairs = np.random.default_rng(0).integers(1000, size=(200, 2))
    assert_array_equal(load("".join(f"{a},{b}\n" for a, b in pairs)).spool.read(), pairs)
    for fraction in ("{:03}".format, lambda b: f"{b:03}".rstrip("0") or "0"):
        with pytest.raises(ValueError, match="one number or more"):
            load("".join(f"{a},{fraction(b)}\n" for a, b in pairs))


def test_title_read_as_names_is_noted(load):
    text = "Results, final\n\n" + BODY
    assert any("--skip-rows 1" in note for note in load(text).table.notes)
    assert load(text, skip_rows=1).names == ["column_1", "column_2"]
    with pytest.raises(ValueError, match="--skip-rows 9 leaves none of the 6 lines"):
        load(text, skip_rows=9)


@pytest.mark.parametrize("label", ["", "All 12 shops"])
def test_last_row_that_sums_the_others_is_totals(load, label):
    rows = "n;x;y\n" + "a;1,5;2\nb;3,5;\nc;7;1\n" * 4
    numbers = load(f"{rows}{label};48;12\n")
    assert (numbers.n_rows, numbers.table.notes) == (12, ["Line 14 was skipped: it holds totals."])
    assert load(f"{rows}{label};48;13\n").n_rows == 13


def test_padded_codes_and_compact_dates_are_left_out(load):
    numbers = load("acct,day,x\n00123,20240101,1.5\n04567,20240105,2\n10089,20231231,4\n")
    assert numbers.left_out == {"acct": "an identifier", "day": "dates"}
    assert_array_equal(load("a,b\n0012,0300\n0040,1000\n").spool.read(), [[12, 300], [40, 1000]])


def test_limits(load):
    with pytest.raises(ValueError, match="100,001 columns, and the limit is 100,000"):
        load("1," * 100_000 + "1\n")
    with pytest.raises(ValueError, match="line of more than 16,777,216 characters"):
        load(gzip.compress(b"1" * 20_000_000, 1))


def test_many_batches_with_quoted_line_breaks(load, small_batches):
    values = np.random.default_rng(0).normal(size=(3000, 2))
    rows = "".join(f'{i},"a\nb\n""{i}""",{a!r},{b!r}\n' for i, (a, b) in enumerate(values.tolist()))
    numbers = load("n,note,a,b\n" + rows)
    assert not numbers.spool.in_memory
    assert_array_equal(np.concatenate(list(numbers.blocks())), values)
    assert numbers.table.locate(2999).endswith(f"line {2 + 3 * 2999}")


def test_what_only_late_rows_show(load, small_batches):
    head = "a;b;c\n" + "1;;5\n" * 5000
    numbers = load(head + "2,6;7;5\n")
    assert_array_equal(numbers.spool.read(5000), [[2.6, 7, 5]])
    assert load(head + "2;word;5\n").left_out == {"b": "text"}
    with pytest.raises(ValueError, match='line 5002, column "c"'):
        load(head + "2;7;word\n")


def test_numbers_after_a_long_run_of_words_are_not_dropped(load):
    text = "a,b\n" + "1.5,pending\n" * 400 + "2.5,3.5\n" * 2000
    with pytest.raises(ValueError, match='line 2, column "b": cannot read "pending"'):
        load(text)
    assert load(text, na=["pending"]).names == ["a", "b"]


def test_wide_table_with_wavelengths_for_names(load):
    values = np.random.default_rng(0).uniform(size=(20, 2000)).round(4)
    text = io.StringIO()
    np.savetxt(text, [np.linspace(400, 900, 2000), *values], "%.4f", ",")
    assert_array_equal(load(text.getvalue()).spool.read(), values)


def test_a_control_character_can_be_the_delimiter(load):
    assert load("a\x01b\n1.5\x012\n2.5\x017\n", delimiter="\x01").names == ["a", "b"]


def test_a_very_long_cell_is_read_and_the_csv_module_keeps_its_limit(load):
    limit = csv.field_size_limit()
    numbers = load(f"shape,a\n{'x' * 2 * limit},1.5\ny,2.5\n")
    assert_array_equal(numbers.spool.read(), [[1.5], [2.5]])
    assert csv.field_size_limit() == limit
