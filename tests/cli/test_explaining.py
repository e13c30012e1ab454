"""From a table to clusters that can be explained: encodings, far rows, lists and the page."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.sparse import coo_array
from scipy.spatial.distance import cdist

import softmeans

MEASURES = ["fresh", "milk", "paper"]


def customers(n=300, seed=0):
    """Three segments whose spending differs by factors."""
    rng, segment = np.random.default_rng(seed), np.arange(n) % 3
    spending = np.exp(6 + 3 * np.eye(3)[segment] + rng.normal(0, 0.7, (n, 3))).round()
    channel = np.where(rng.random(n) < 0.1, "web", np.array(["shop", "cafe", "shop"])[segment])
    frame = pd.DataFrame(spending, columns=MEASURES)
    return frame.assign(name=[f"c{i}" for i in range(n)], channel=channel)


@pytest.fixture
def table(tmp_path):
    customers().to_csv(tmp_path / "t.csv", index=False)
    return customers()


def written(name="o.csv"):
    return pd.read_csv(name).filter(regex="^membership").to_numpy()


def test_skew_is_named_until_logarithms_are_taken(table, report):
    assert any("skewed" in note for note in report("fit", "t.csv", "-c", 3)["notes"])
    assert report("fit", "t.csv", "-c", 3, "--scale", "log")["notes"] == []


def test_logarithms_and_categories_are_those_made_by_hand(table, report):
    arguments = "--scale", "log", "--categorical", "channel", "--tol", 1e-9, "--out", "o.csv"
    found = report("fit", "t.csv", "-c", 3, "-m", 2, *arguments)
    logs = np.log1p(table[MEASURES])
    by_hand = np.c_[logs / logs.std(ddof=0), pd.get_dummies(table["channel"], dtype=float)]
    peer = softmeans.FuzzyCMeans(3, m=2, tol=1e-9).fit(by_hand)
    np.testing.assert_allclose(written(), peer.predict_proba(by_hand), atol=1e-6)
    assert found["columns"] == [*MEASURES, "channel=cafe", "channel=shop", "channel=web"]
    means = np.array(found["means"])
    np.testing.assert_allclose(means[:, :3], table[MEASURES].groupby(peer.labels_).mean())
    np.testing.assert_allclose(
        means[:, 3:], pd.crosstab(peer.labels_, table["channel"], normalize=0)
    )


def test_a_saved_model_takes_raw_rows(table, run):
    arguments = "--scale", "log", "--categorical", "channel", "--model", "m.json", "--out", "o.csv"
    run("fit", "t.csv", "-c", 3, *arguments)
    table.iloc[:, ::-1].to_parquet("t.parquet")
    run("predict", "m.json", "t.parquet", "--out", "p.csv")
    np.testing.assert_allclose(written("p.csv"), written())
    softmeans.save(softmeans.load("m.json"), "again.json")
    model = softmeans.load("again.json")
    array = table[[*MEASURES, "channel"]].to_numpy()
    lazy = pytest.importorskip("polars").scan_parquet("t.parquet")
    for rows in (table, array, "t.csv", "t.parquet", [table[:7], table[7:]], lazy):
        np.testing.assert_allclose(model.predict_proba(rows), written())
    assert softmeans.describe(model, "t.csv").typical[0][0].cells["name"].startswith("c")
    with pytest.warns(UserWarning, match="no channel of .kiosk"):
        unknown = model.predict_proba(table.assign(channel="kiosk"))
    np.testing.assert_array_equal(unknown, model.predict_proba(table.assign(channel=None)))
    with pytest.raises(ValueError, match="lacks the model's categories"):
        model.predict(table[MEASURES])


def test_a_model_of_logarithms_is_not_drawn_on_the_axes_of_one_without(table, run):
    for scale in "log", "zscore":
        run("fit", "t.csv", "-c", 3, "--scale", scale, "--model", f"{scale}.json")
    logged, plain = softmeans.load("log.json"), softmeans.load("zscore.json")
    for models in [logged, plain], [plain, logged]:
        with pytest.raises(ValueError, match="the same logarithms"):
            softmeans.plot.compare(models, table)
    assert len(softmeans.plot.compare([logged, softmeans.load("log.json")], table).axes) == 2


def test_a_loaded_model_keeps_its_scales_through_partial_fit(table, run):
    run("fit", "t.csv", "-c", 3, "--scale", "zscore", "--model", "m.json")
    softmeans.save(softmeans.load("m.json").partial_fit(table[MEASURES]), "m.json")
    scales = json.loads(Path("m.json").read_text())["params"]["column_scales"]
    np.testing.assert_allclose(scales, table[MEASURES].std(ddof=0))


def test_a_model_of_logarithms_reads_a_store_in_batches(table, run, monkeypatch):
    monkeypatch.setattr("softmeans.raw.BATCH_VALUES", 100)
    run("fit", "t.csv", "-c", 3, "--scale", "log", "--model", "m.json", "--out", "o.csv")
    np.save("t.npy", table[MEASURES])
    with pytest.importorskip("h5py").File("t.h5", "w") as file:
        stored, matrix = file.create_dataset("x", data=table[MEASURES]), coo_array(table[MEASURES])
        for rows in (np.load("t.npy", "r"), stored, matrix, [matrix]):
            np.testing.assert_allclose(softmeans.load("m.json").predict_proba(rows), written())


def test_predict_shows_the_means_of_the_new_rows(table, run, report):
    run("fit", "t.csv", "-c", 3, "--model", "m.json")
    customers(seed=1).to_csv("new.csv", index=False)
    found = report("predict", "m.json", "new.csv", "--out", "o.csv")
    want = pd.read_csv("o.csv").groupby("cluster")[MEASURES].mean()
    np.testing.assert_allclose(found["means"], want)
    assert f"{want.iloc[0, 0]:.0f}" in run("predict", "m.json", "new.csv").stdout


@pytest.mark.parametrize("scale", ["none", "zscore", "log"])
@pytest.mark.parametrize("factor", [0.01, 100])
def test_predict_names_a_column_in_other_units(table, run, report, scale, factor):
    run("fit", "t.csv", "-c", 3, "--scale", scale, "--model", "m.json")
    assert run("predict", "m.json", "t.csv").stderr == ""
    table.assign(milk=table["milk"] * factor).to_csv("new.csv", index=False)
    assert report("predict", "m.json", "new.csv")["far_columns"] == ["milk"]
    assert "milk: " in run("predict", "m.json", "new.csv").stderr


def test_a_model_from_python_warns_too(table, report):
    softmeans.save(softmeans.FuzzyCMeans(3).fit(table[MEASURES]), "m.json")
    (table[MEASURES] * 100).to_csv("new.csv", index=False)
    assert report("predict", "m.json", "new.csv")["n_far"] > 250


@pytest.mark.parametrize(("as_list", "width"), [(True, 16), (False, 128)])
def test_embeddings_are_shown_by_the_text_nearest_each_centre(run, report, as_list, width):
    rows = np.random.default_rng(0).normal(size=(90, width)) + 5 * np.eye(3, width).repeat(30, 0)
    texts = [f"the text of row {i}." for i in range(90)]
    vectors = {"v": list(rows)} if as_list else {f"v{j}": rows[:, j] for j in range(width)}
    pd.DataFrame({"id": "x", "text": texts, **vectors}).to_parquet("e.parquet")
    found = report("fit", "e.parquet", "-c", 3, "--report", "r.html", "--model", "m.json")
    softmeans.report(softmeans.load("m.json"), "e.parquet", "python.html")
    want = [texts[row] for row in cdist(found["centers"], rows).argmin(axis=1)]
    assert found["typical_texts"] == want
    summary = run("predict", "m.json", "e.parquet").stdout
    for shown in (summary, Page("r.html").text, Page("python.html").text):
        assert want[0] in shown and "typical row" in shown and "set apart by" not in shown


@pytest.mark.parametrize(("width", "metric"), [(127, "euclidean"), (128, "correlation")])
def test_a_series_of_numbered_columns_is_no_embedding(report, width, metric):
    rows = np.random.default_rng(0).normal(size=(60, width)) + 9 * np.eye(2, width).repeat(30, 0)
    pd.DataFrame(rows, [f"site {i}" for i in range(60)]).add_prefix("hour_").to_csv("t.csv")
    found = report("fit", "t.csv", "-c", 2, "--metric", metric)
    assert found["typical_texts"] is None
    assert {"hour_0", "hour_1"} <= set(found["set_apart_by"][0])


@pytest.mark.parametrize("flags", [(), ("--scale", "log")])
def test_a_column_without_a_name_is_called_the_same_everywhere(report, flags):
    rows = np.random.default_rng(0).uniform(1, 2, (200, 3))
    rows[::2, 2] += 50
    np.savetxt("t.csv", rows, delimiter=",")
    np.savetxt("new.csv", rows * [1, 1000, 1], delimiter=",")
    found = report("fit", "t.csv", "-c", 2, "--model", "m.json", *flags)
    assert next(iter(found["set_apart_by"][0])) == found["columns"][2] == "column_3"
    assert report("predict", "m.json", "new.csv")["far_columns"] == ["column_2"]
    assert not hasattr(softmeans.load("m.json"), "feature_names_in_")


def test_categories_keep_their_order_when_a_model_files_keys_are_sorted(table, report):
    table.assign(area=np.where(table.index % 2, "north", "south")).iloc[:, [0, 1, 2, 4, 5]].to_csv(
        "t.csv", index=False
    )
    fitted = report("fit", "t.csv", "-c", 3, "--categorical", "channel,area", "--model", "m.json")
    Path("s.json").write_text(json.dumps(json.loads(Path("m.json").read_text()), sort_keys=True))
    for model in ("m.json", "s.json"):
        found = report("predict", model, "t.csv")
        assert (found["columns"], found["sizes"]) == (fitted["columns"], fitted["sizes"])


def test_top_writes_the_largest_memberships(table, run):
    run("fit", "t.csv", "-c", 5, "--out", "o.csv", "--model", "m.json")
    run("predict", "m.json", "t.csv", "--top", 2, "--out", "top.parquet")
    top = pd.read_parquet("top.parquet")
    np.testing.assert_array_equal(top.filter(like="_cluster"), np.argsort(-written())[:, :2])
    np.testing.assert_allclose(top.filter(like="_membership"), -np.sort(-written())[:, :2])
    assert "--out" in run("fit", "t.csv", "-c", 5, "--top", 2, status=1).stderr
    assert ".npy" in run("fit", "t.csv", "-c", 5, "--top", 2, "--out", "t.npy", status=1).stderr


def test_the_summary_of_many_clusters_is_short(run):
    rows = np.random.default_rng(0).normal(size=(3000, 4))
    np.save("x.npy", rows)
    softmeans.save(softmeans.KMeans.from_centers(rows[:2000]), "m.json")
    assert len(run("predict", "m.json", "x.npy").stdout.splitlines()) < 40


def test_a_workbook_has_numbers_as_numbers_and_text_as_text(table, run):
    table.assign(name=["=1+1", "{=A1}", *table["name"][2:]]).to_csv("t.csv", index=False)
    run("fit", "t.csv", "-c", 3, "--out", "o.xlsx")
    run("fit", "t.csv", "-c", 3, "--out", "o.csv")
    sheet = openpyxl.load_workbook("o.xlsx").active
    assert [(c.value, c.data_type) for c in sheet["D"][1:3]] == [("=1+1", "s"), ("{=A1}", "s")]
    numbers = (
        f.select_dtypes("number")
        for f in (pd.read_excel("o.xlsx", engine="openpyxl"), pd.read_csv("o.csv"))
    )
    pd.testing.assert_frame_equal(*numbers, check_dtype=False)


def test_cores_list_names_by_falling_membership(table, run):
    run("fit", "t.csv", "-c", 3, "--out", "o.csv", "--cores", "cores.csv")
    want = pd.read_csv("o.csv").assign(membership=written().max(axis=1)).query("membership > 0.5")
    want = want.sort_values(["cluster", "membership"], ascending=[True, False], ignore_index=True)
    pd.testing.assert_frame_equal(pd.read_csv("cores.csv"), want[["cluster", "name", "membership"]])


class Page(HTMLParser):
    def __init__(self, name):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(Path(name).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data + "\n"


def test_the_page_is_self_contained_and_users_text_stays_text(table, run):
    markup = "<i>{{ 7 * 7 }}</i> $\\x$ &amp;"
    table = table.assign(name=markup + table["name"], channel=markup + table["channel"])
    table.rename(columns={"milk": markup}).to_csv("<u>.csv", index=False)
    run("fit", "<u>.csv", "-c", 3, "--scale", "log", "--report", "r.html")
    page = Page("r.html")
    assert not page.tags & {"i", "u", "script"} and "img" in page.tags
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    for text in ("<u>.csv", f"high {markup}", f"{markup}cafe", f"{markup}c1"):
        assert text in page.text
    assert len(re.findall(r"\d stable", page.text)) == 3


def test_the_page_from_python_has_each_core_of_genes(tmp_path):
    rng, times = np.random.default_rng(0), np.linspace(0, 6, 8)
    levels = np.sin(times + 2 * (np.arange(90) % 3)[:, None]) + rng.normal(0, 0.2, (90, 8))
    genes = pd.DataFrame(levels, [f"gene{i}" for i in range(90)]).add_prefix("t")
    model = softmeans.FuzzyCMeans(3, metric="correlation").fit(genes)
    softmeans.report(model, genes, tmp_path / "r.html")
    assert set(re.findall(r"gene\d+", Page(tmp_path / "r.html").text)) == set(genes.index)
    with pytest.raises(ValueError, match="generator"):
        softmeans.report(model, iter([genes]), tmp_path / "r.html")


def test_the_wholesale_customers(report, shared_data):
    path = shared_data / "wild" / "wholesale.csv"
    found = report("fit", path, "-c", 4, "--columns", "3-8", "--scale", "log")
    assert min(found["sizes"]) > 70  # z-scores give one customer a cluster
