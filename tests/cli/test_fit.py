import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
EXACT = ("-c", 3, "-m", 2, "--tol", 1e-9)


def memberships(rows, centers):
    """Bezdek's formula at m = 2."""
    closeness = 1 / ((rows[:, None] - centers) ** 2).sum(axis=2)
    return closeness / closeness.sum(axis=1, keepdims=True)


def assert_fixed_point(found, rows, weights=1.0, scales=1.0):
    centers = np.array(found["centers"])
    um = memberships(rows / scales, centers / scales).T ** 2 * weights
    assert_allclose(centers, um @ rows / um.sum(axis=1, keepdims=True), rtol=1e-5, atol=1e-5)


def test_banknotes(report, shared_data):
    found = report("fit", shared_data / "banknote.csv", "-c", 2, "-m", 2)
    assert found["objective"] == pytest.approx(289.58611, abs=1e-4)
    assert (found["n_rows"], found["ignored_columns"]) == (200, ["Status"])
    assert (sorted(found["sizes"]), found["converged"]) == ([96, 104], True)


def test_out_has_the_input_then_the_memberships(report, blobs):
    found = report("fit", "blobs.csv", *EXACT, "--out", "out.csv")
    assert (found["columns"], found["ignored_columns"]) == (["a", "b", "c"], ["n", "name"])
    assert_fixed_point(found, blobs)
    lines = Path("out.csv").read_text().splitlines()
    assert [line.rsplit(",", 4)[0] for line in lines] == Path("blobs.csv").read_text().splitlines()
    out, want = pd.read_csv("out.csv"), memberships(blobs, np.array(found["centers"]))
    assert_allclose(out[[f"membership_{i}" for i in range(3)]], want, rtol=1e-9)
    assert_array_equal(out.cluster, want.argmax(axis=1))
    assert found["sizes"] == np.bincount(out.cluster).tolist()
    assert report("fit", "out.csv", *EXACT)["centers"] == found["centers"]


def test_zscore_under_weights_gives_centres_in_the_input_s_units(report, blobs):
    weights = np.arange(600) % 4
    pd.read_csv("blobs.csv").assign(w=weights, same=0.1).to_csv("w.csv", index=False)
    found = report("fit", "w.csv", *EXACT, "--scale", "zscore", "--weights", "w")
    scales = [*np.repeat(blobs, weights, axis=0).std(axis=0), 1]
    assert_fixed_point(
        found, np.column_stack([blobs, np.full(600, 0.1)]), weights, np.array(scales)
    )


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    "name", ["blobs.csv", "-", "a.npy", "id.npy", "npy.bin", "a.parquet", "list.parquet", "folder"]
)
def test_every_format_small_or_streamed(report, blobs, monkeypatch, name, large):
    if large:
        monkeypatch.setattr("softmeans.io.tables.spool.MEMORY_BYTES", 5000)
        monkeypatch.setattr("softmeans.io.tables.delimited.BATCH_BYTES", 4096)
        monkeypatch.setattr("softmeans.io.tables.stored.BATCH_BYTES", 4096)
    frame = pd.read_csv("blobs.csv")
    np.save("a.npy", blobs)
    np.save("id.npy", np.column_stack([frame.n, blobs]))
    Path("npy.bin").write_bytes(Path("a.npy").read_bytes())
    frame.to_parquet("a.parquet")
    pq.write_table(pa.table({"n": frame.n, "v": blobs.tolist()}), "list.parquet")
    Path("folder").mkdir()
    frame[:250].to_parquet("folder/part-2.parquet", index=False)
    frame[250:].to_parquet("folder/part-10.parquet", index=False)
    stdin = gzip.compress(Path("blobs.csv").read_bytes())

    found = report("fit", name, *EXACT, "--out", "out.parquet", "--model", "m.json", stdin=stdin)
    report("predict", "m.json", name, "--out", "out.npy", stdin=stdin)

    assert_fixed_point(found, blobs)
    want, out = memberships(blobs, np.array(found["centers"])), pd.read_parquet("out.parquet")
    assert_allclose(out.iloc[:, -3:], want, rtol=1e-9)
    assert_allclose(np.load("out.npy"), want, rtol=1e-9)
    if "n" in out:
        assert_array_equal(out.n, frame.n, strict=True)


def test_european_input_is_written_as_standard_csv_and_typed_parquet(run):
    Path("a.csv").write_text("zip;x;y\n01234;1.234,5;2\n00077;NA;3\n00078;-0,5;9\n")
    run("fit", "a.csv", "-c", 1, "--out", "out.csv")
    run("fit", "a.csv", "-c", 1, "--out", "out.parquet")
    lines = Path("out.csv").read_text().splitlines()
    assert lines[1:] == ["01234,1234.5,2,0,1", "00077,NA,3,0,1", "00078,-0.5,9,0,1"]
    out = pq.read_table("out.parquet").to_pydict()
    assert (out["zip"][0], out["x"], out["y"]) == ("01234", [1234.5, None, -0.5], [2, 3, 9])


def test_penguins_summary_and_rows_with_no_values(run):
    text = run("fit", PENGUINS, "-c", 3, "--out", "out.csv").stdout
    assert "species, island, sex (text); year (dates)" in text
    assert "2 rows with no values" in text
    assert "body_mass_g has 99.9% of the variance" in text
    out = pd.read_csv("out.csv")
    assert_array_equal(out.cluster == -1, out.body_mass_g.isna())
    assert "variance" not in run("fit", PENGUINS, "-c", 3, "--scale", "zscore").stdout


def test_k_means_writes_no_cluster_for_rows_with_no_values(report):
    found = report("fit", PENGUINS, "-c", 3, "--algorithm", "kmeans", "--out", "out.csv")
    out = pd.read_csv("out.csv")
    assert (found["n_empty"], sum(found["sizes"])) == (2, 342)
    assert_array_equal(out.cluster == -1, out.body_mass_g.isna())


def test_noise(report, blobs):
    np.save("a.npy", np.vstack([blobs, [1e7, 0, 0]]))
    found = report("fit", "a.npy", "-c", 3, "--noise-distance", 1000)
    assert (found["n_noise"], sum(found["sizes"])) == (1, 600)


def test_a_file_s_text_reaches_the_terminal_as_text(run):
    Path("a.csv").write_text("[bold]x[/bold],\x1b[2Jy\n1,2\n4,3\n9,9\n")
    text = run("fit", "a.csv", "-c", 2).stdout
    assert "[bold]x[/bold]" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "absent.csv: No such file"),
        (["blobs.csv", "--out", "blobs.csv"], "is an input"),
        (["blobs.csv", "--model", "./blobs.csv"], "is an input"),
        (["absent.csv", "--out", "no/out.csv"], "does not exist"),
        (["absent.csv", "--out", "out.doc"], "which format"),
        (["absent.csv", "--plot", "out.txt"], ".png"),
        (["blobs.csv", "--out", "a.csv", "--model", "a.csv"], "same name"),
        (["blobs.csv", "--columns", "z"], 'no column "z"'),
        (["blobs.csv", "--encoding", "morse"], "--encoding must be"),
        (["blobs.csv", "-c", "601"], "fewer than -c 601"),
        (["blobs.csv", "-m", "0.5"], "m must be"),
        (["absent.csv", "--metric", "cosine", "--scale", "zscore"], "compares directions"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_nothing(run, blobs, arguments, message):
    before = Path("blobs.csv").read_bytes()
    outcome = run("fit", "-c", 2, *arguments, status=1)
    assert (outcome.stdout, outcome.stderr[:7]) == ("", "Error: ")
    assert message in outcome.stderr
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_a_warning_goes_to_standard_error(run):
    outcome = run("fit", PENGUINS, "-c", 5, "--max-iter", 1, "--json")
    assert outcome.stderr.startswith("Warning: ")
    assert "--max-iter" in outcome.stderr
    assert '"converged": false' in outcome.stdout


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "pyarrow", "rich"}),
        (["fit", PENGUINS, "-c", "3", "--out", "o.csv"], {"sklearn", "pandas", "matplotlib"}),
    ],
)
def test_slow_imports_are_avoided(tmp_path, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "softmeans", *arguments]
    trace = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in trace.splitlines()}
    assert "typer" in imported
    assert not unwanted & imported
