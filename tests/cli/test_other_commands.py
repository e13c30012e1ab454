from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans


def test_predict_matches_columns_by_name_and_applies_the_scale(run, blobs):
    run("fit", "blobs.csv", "-c", 3, "--scale", "zscore", "--model", "m.json", "--out", "fit.csv")
    frame = pd.read_csv("blobs.csv")[:7]
    frame[["c", "name", "b", "a"]].to_csv("new.csv", sep=";", decimal=",", index=False)
    run("predict", "m.json", "new.csv", "--out", "out.csv")
    assert_allclose(pd.read_csv("out.csv").iloc[:, -4:], pd.read_csv("fit.csv").iloc[:7, -4:])

    frame.rename(columns={"b": "beta"}).to_csv("new.csv")
    assert "lacks the model's column b" in run("predict", "m.json", "new.csv", status=1).stderr
    run("predict", "m.json", "new.csv", "--columns", "a,beta,c", "--out", "out.csv")
    assert_allclose(pd.read_csv("out.csv").iloc[:, -4:], pd.read_csv("fit.csv").iloc[:7, -4:])


def test_predict_refuses_a_table_for_a_model(run, blobs):
    assert "blobs.csv" in run("predict", "blobs.csv", "blobs.csv", status=1).stderr


def test_select_and_auto_find_three_blobs(run, report, blobs):
    found = report("select", "blobs.csv", "-c", "2-4,6", "--scale", "zscore")
    assert [row["n_clusters"] for row in found["table"]] == [2, 3, 4, 6]
    assert (found["best_n_clusters"], found["sizes"]) == (3, [200] * 3)
    assert "3 (best)" in run("select", "blobs.csv", "--scale", "zscore").stdout
    assert report("fit", "blobs.csv", "-c", "auto", "--scale", "zscore")["n_clusters"] == 3
    run("select", "blobs.csv", "-c", "5-2", status=2)


def test_select_and_auto_say_that_noise_has_no_clusters(run, report):
    np.save("noise.npy", np.random.default_rng(0).random((300, 8)))
    assert "no evidence of groups" in run("select", "noise.npy", "-c", "2-4").stdout
    assert report("fit", "noise.npy", "-c", "auto")["n_clusters"] == 1
    assert "1 cluster" in run("fit", "noise.npy", "-c", "auto", "--out", "out.csv").stdout


def test_select_tries_fewer_clusters_on_few_rows(report):
    found = report("select", "-", stdin="a,b\n1,2\n1,3\n2,2\n8,9\n9,9\n9,8\n")
    assert [row["n_clusters"] for row in found["table"]] == [2, 3]


def test_compare_finds_the_doubtful_banknotes(run, report, shared_data):
    found = report("compare", shared_data / "banknote.csv", "-c", 2)
    assert [row["row"] for row in found["differences"]] == [102, 110, 115, 160]
    doubts = [row["membership"] for row in found["differences"]]
    assert doubts == pytest.approx([0.539, 0.515, 0.513, 0.500], abs=1e-3)
    assert found["kmeans"]["sizes"] == [100, 100]
    assert "differ on 4 rows" in run("compare", shared_data / "banknote.csv", "-c", 2).stdout


def test_compare_runs_the_textbook_from_one_start(report, blobs):
    found = report("compare", "blobs.csv", "-c", 5, "-m", 2)
    assert all(row in blobs.tolist() for row in found["start"])
    lloyd = KMeans(5, init=np.array(found["start"]), n_init=1, tol=0).fit(blobs)
    assert found["kmeans"]["objective"] == pytest.approx(lloyd.inertia_)
    assert abs(found["kmeans"]["n_iter"] - lloyd.n_iter_) <= 1 < lloyd.n_iter_
    fitted = report("fit", "blobs.csv", "-c", 5, "-m", 2)
    assert found["fcm"]["objective"] == pytest.approx(fitted["objective"], rel=1e-4)


def test_telephone_numbers_stay_text_and_negative_numbers_stay_numbers(run):
    table = "tel,x\n+49 30 1234,-1 200.5\n+49 31 1,2\nnone yet,3\n"
    run("fit", "-", "-c", 2, "--out", "out.csv", stdin=table)
    assert Path("out.csv").read_text().splitlines()[1].startswith("'+49 30 1234,-1 200.5,")


def test_skip_rows(report):
    found = report("fit", "-", "-c", 1, "--skip-rows", 1, stdin="2024,\n1.5,2\n2.5,4\n")
    assert found["centers"] == [[2, 3]]


@pytest.mark.parametrize("command", ["fit", "select", "compare"])
def test_plot(run, blobs, command):
    pytest.importorskip("matplotlib")
    run(command, "blobs.csv", "-c", "2-3" if command == "select" else 3, "--plot", "a.png")
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_info(run, report):
    backends = report("info")["backends"]
    assert backends["cpu"]["available"]
    assert backends["cuda"].get("reason", "available") in run("info").stdout
