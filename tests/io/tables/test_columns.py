"""Which columns are clustered."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from softmeans.io.tables.loading import load_matching
from softmeans.io.tables.roles import doubts

RNG = np.random.default_rng(0)
N = 200
MEASURE = RNG.normal(size=N).round(2)


def table(**columns):
    rows = zip(*columns.values(), strict=True)
    return "\n".join(",".join(map(str, row)) for row in [columns, *rows])


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("", range(N), "a row counter"),
        ("n", range(1, N + 1), "a row counter"),
        ("ticket", RNG.permutation(N) + 5000, "an identifier"),
        ("CustomerID", RNG.integers(10**9, size=N), "an identifier"),
        ("subject_id", np.arange(N) // 4, "an identifier"),
        ("order id", [*range(N - 1), "C17"], "text"),
        ("Invoice No", RNG.integers(10**9, size=N), "an identifier"),
        ("ENTREZID", RNG.integers(10**6, size=N), "an identifier"),
        ("Entrez Gene", RNG.integers(10**6, size=N // 2).repeat(2), "an identifier"),
        ("gene", RNG.integers(10**9, size=N), "an identifier"),
        ("ORF", RNG.integers(10**9, size=N), "an identifier"),
        ("SUBJID", RNG.integers(10**9, size=N), "an identifier"),
        ("", RNG.integers(10**6, size=N), "an identifier"),
        ("", [*range(N // 2)] * 2, "an identifier"),
        ("Year", RNG.integers(1990, 2020, N), "dates"),
        ("date", RNG.integers(45000, 45020, N), "dates"),
        ("when", ["31.01.2024"] * N, "dates"),
        ("nothing", ["NA"] * N, "empty"),
        ("membership_0", RNG.uniform(size=N), "an earlier result"),
        ("NO", RNG.integers(80, size=N), None),
        ("lipid", RNG.integers(80, size=N), None),
        ("population", np.sort(RNG.integers(10**7, size=N)), None),
        ("price index", RNG.integers(10**7, size=N), None),
        ("genes", RNG.integers(10**9, size=N), None),
        ("unpaid", RNG.integers(10**9, size=N), None),
        ("years", RNG.integers(40, size=N), None),
    ],
)
def test_only_measures_stay(load, name, values, reason):
    text = table(**{name: values}, x=MEASURE)
    assert list(load(text).left_out.values()) == [reason] * bool(reason)


@pytest.mark.parametrize("code", ["PC {}", "C{}", "{}A", "A./5. {}", "rs{}"])
@pytest.mark.parametrize("count", [2, 20, 99, 101])
def test_codes_of_which_many_are_digits(load, code, count):
    cells = [code.format(n) if i >= N - count else n for i, n in enumerate(range(7000, 7000 + N))]
    for order in cells, cells[::-1]:
        assert load(table(ticket=order, x=MEASURE)).left_out == {"ticket": "text"}


@pytest.mark.parametrize(
    ("numbers", "slips"),
    [
        (range(N), ["12O3"]),
        (range(N), ["about 12", "about 90"]),
        (range(N), ["12 kg", "7KG"]),
        (range(N), ["A1", "B2", "pending", "refused", "lost"]),
        (MEASURE, ["A1", "B2"]),
    ],
)
def test_slips_in_a_measure_make_no_codes(load, numbers, slips):
    with pytest.raises(ValueError, match="cannot read"):
        load(table(mass=[*numbers[len(slips) :], *slips], x=MEASURE))


@pytest.mark.parametrize("cell", ["(5.2)", "5.2-", "5.2 kg"])
def test_a_number_in_another_notation_is_not_called_missing(load, cell):
    with pytest.raises(ValueError, match="as plain numbers") as error:
        load(table(change=[*MEASURE[1:], cell], x=MEASURE))
    assert "--na" not in str(error.value)


def test_a_chosen_column_of_text_is_pointed_to_categorical(load):
    with pytest.raises(ValueError, match="--categorical Education, or leave") as error:
        load(table(Education=["Graduation", "PhD"] * 100, x=MEASURE), columns=["Education,x"])
    assert "--na" not in str(error.value)


def test_choice_by_name_number_and_range(load):
    text = table(id=range(N), **{"Body Mass": MEASURE}, b=MEASURE, c=MEASURE)
    assert load(text, columns=["c,id"]).names == ["c", "id"]
    assert load(text, columns=["2-4"], exclude=["body_mass"]).names == ["b", "c"]
    with pytest.raises(ValueError, match=r'no column "Body Mas"\. Did you mean "Body Mass"'):
        load(text, exclude=["Body Mas"])
    with pytest.raises(ValueError, match="no column left"):
        load(text, exclude=["1-4"])
    with pytest.raises(ValueError, match='line 2, column "t": cannot read "x"'):
        load("t,a\nx,1\ny,2\n", columns=["t"])


def test_weights(load):
    numbers = load("w,a\n2,1.5\n0,3\n", weights="w")
    assert (numbers.names, numbers.weights.tolist()) == (["a"], [2, 0])
    for bad in ("-1", "NA"):
        with pytest.raises(ValueError, match='line 3, column "w": a weight must'):
            load(f"w,a\n2,1.5\n{bad},3\n", weights="w")


def test_doubts_name_their_flags(load):
    depth = np.where(np.arange(N) == 7, -999, MEASURE)
    numbers = load(table(kind=RNG.integers(1, 4, N), depth=depth, x=MEASURE))
    codes, marker = doubts(numbers.names, numbers.sample, chosen=False)
    assert codes.endswith("--exclude kind")
    assert marker.endswith("in depth. If so, add --na=-999")


def test_a_model_finds_its_columns_by_name(load, tmp_path):
    opened = load("B,other,a\n1,x,2\n3,y,5\n").table
    assert_array_equal(load_matching(opened, ["a", "b"], 2).spool.read(), [[2, 1], [5, 3]])
    with pytest.raises(ValueError, match="lacks the model's column c"):
        load_matching(opened, ["a", "c"], 2)
    with pytest.raises(ValueError, match=r"has 3 columns, and .* gives 2"):
        load_matching(opened, None, 3)
