import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import oracle
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits, load_iris, load_wine, make_blobs
from sklearn.decomposition import PCA

import softmeans
from softmeans import plot, solver
from softmeans.engine import open_engine
from softmeans.params import Params

IRIS = load_iris().data


def marks(ax, gid):
    return [collection for collection in ax.collections if collection.get_gid() == gid]


def places(ax, gid="rows"):
    return np.concatenate([np.asarray(mark.get_offsets()) for mark in marks(ax, gid)])


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def assert_same_points(got, want, atol=1e-6):
    np.testing.assert_allclose(np.sort(got, axis=0), np.sort(want, axis=0), atol=atol)


def test_a_zscored_model_is_drawn_on_the_zscored_principal_components():
    x = load_wine().data
    params = Params(3, column_scales=tuple(x.std(axis=0)))
    result = solver.fit(open_engine(x, None, params), params)
    (ax,) = plot.clusters(result, x).axes
    pca = PCA(2).fit(x / x.std(axis=0))
    assert_same_points(places(ax), pca.transform(x / x.std(axis=0)))
    want = pca.transform(result.centers / x.std(axis=0))
    np.testing.assert_allclose(places(ax, "centers"), want, atol=1e-6)
    assert f"{pca.explained_variance_ratio_[0]:.0%}" in ax.get_xlabel()


def test_wide_rows_get_the_same_components():
    x = np.tile(load_digits().data, 2)
    (ax,) = plot.clusters(softmeans.KMeans(3).fit(x), x).axes
    assert_same_points(places(ax), PCA(2, svd_solver="full").fit_transform(x), atol=0.1)


def test_size_grows_with_membership_and_colour_follows_the_cluster():
    x = IRIS[:, 2:]
    model = softmeans.FuzzyCMeans(3, m=2).fit(x)
    (rows,) = marks(plot.clusters(model, x).axes[0], "rows")
    want = oracle.one_pass(np.asarray(rows.get_offsets()), model.cluster_centers_, 2)
    sizes = rows.get_sizes()[np.argsort(want.memberships.max(axis=1))]
    assert (np.diff(sizes) > -1e-9).all() and sizes[-1] > 3 * sizes[0]
    pairs = set(zip(want.labels, map(tuple, rows.get_facecolors()), strict=True))
    assert len(pairs) == len({color for _, color in pairs}) == 3


def test_a_sample_keeps_a_small_cluster_and_is_the_same_from_every_source(tmp_path):
    x = np.random.default_rng(0).standard_normal((700_000, 2), np.float32)
    x[600_000:600_012] += 500
    model = softmeans.FuzzyCMeans(2).fit(x)
    (ax,) = plot.clusters(model, x).axes
    assert len(places(ax)) < 10_000 and (places(ax)[:, 0] > 400).sum() == 12
    assert legend(ax)[:2] == ["0: 699,988 rows", "1: 12 rows"]

    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for data in (tmp_path / "x.npy", mapped, iter(np.array_split(x, 9))):
        np.testing.assert_array_equal(places(plot.clusters(model, data).axes[0]), places(ax))


def test_on_every_backend(backend_name):
    model = softmeans.FuzzyCMeans(3, backend=backend_name).fit(IRIS)
    assert_same_points(places(plot.clusters(model, IRIS).axes[0]), PCA(2).fit_transform(IRIS))


def test_missing_values_and_far_noise_leave_the_clusters_in_view():
    x = np.vstack([IRIS, [1e9] * 4, [np.nan] * 4])
    x[:150:7, 2] = np.nan
    (ax,) = plot.clusters(softmeans.FuzzyCMeans(3, noise_distance=5).fit(x), x).axes
    assert len(places(ax)) == 150 and np.isfinite(places(ax)).all()
    assert len(places(ax, "noise")) == 1 and "noise: 1 row" in legend(ax)
    assert np.ptp(ax.get_xlim()) < 2.5 * np.ptp(places(ax)[:, 0])


def test_an_empty_document_is_left_out_of_the_picture_and_the_report(tmp_path):
    x = sparse.csr_array(np.vstack([np.zeros(4), IRIS]))
    model = softmeans.FuzzyCMeans(3, metric="cosine").fit(x)
    directions = IRIS / np.linalg.norm(IRIS, axis=1, keepdims=True)
    assert_same_points(places(plot.clusters(model, x).axes[0]), PCA(2).fit_transform(directions))
    softmeans.report(model, x, tmp_path / "report.html")


def test_one_column_is_drawn_against_membership():
    x = IRIS[:, 2:3]
    model = softmeans.FuzzyCMeans(3, m=2).fit(x)
    firmness = oracle.one_pass(x, model.cluster_centers_, 2).memberships.max(axis=1)
    assert_same_points(places(plot.clusters(model, x).axes[0]), np.column_stack([x, firmness]))


def test_fifty_clusters_have_fifty_looks():
    x, _ = make_blobs(2500, centers=50, center_box=(-300, 300), random_state=0)
    (ax,) = plot.clusters(softmeans.FuzzyCMeans(50).fit(x), x).axes
    assert sum(len(np.unique(mark.get_facecolors(), axis=0)) for mark in marks(ax, "rows")) == 50
    assert len(places(ax, "centers")) == 50


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (softmeans.FuzzyCMeans(1), IRIS),
        (softmeans.FuzzyCMeans(1), np.ones((5, 3))),
        (softmeans.FuzzyCMeans(2), IRIS[:2]),
        (softmeans.FuzzyCMeans(3, metric="cosine"), IRIS),
        (softmeans.FuzzyCMeans(3), (IRIS * 1e20).astype(np.float32)),
        (softmeans.KMeans(3), (IRIS * 10).astype(np.uint8)),
        (softmeans.GustafsonKessel(3), IRIS),
        (softmeans.PossibilisticCMeans(3), IRIS),
    ],
)
@pytest.mark.filterwarnings("error")
def test_every_row_is_drawn_for_any_model(model, x, tmp_path):
    figure = plot.clusters(model.fit(x), x)
    plot.save(figure, tmp_path / "a.png", dpi=40)
    assert np.isfinite(places(figure.axes[0])).sum() == 2 * len(x)


def test_names_stay_text_and_columns_are_matched_by_name(tmp_path):
    frame = pd.DataFrame(IRIS[:, :2], columns=[r"$ in \nope$", "$x^2$"])
    model = softmeans.FuzzyCMeans(2).fit(frame)
    figure = plot.compare({"$_$": model}, frame.iloc[:, ::-1])
    assert_same_points(places(figure.axes[0]), IRIS[:, :2])
    plot.save(figure, tmp_path / "a.svg")  # as mathematics, two of these would not parse
    assert figure.axes[0].get_ylabel() == "$x^2$"
    assert not figure.axes[0].yaxis.label.get_parse_math()


def test_sixteen_clusters_have_a_legend_and_sixteen_colours():
    x = load_digits().data
    (ax,) = plot.clusters(softmeans.KMeans(16).fit(x), x).axes
    assert [key.split(":")[0] for key in legend(ax)] == [str(c) for c in range(16)]
    colours = np.concatenate([mark.get_facecolors() for mark in marks(ax, "rows")])
    assert len(np.unique(colours, axis=0)) == 16


def test_many_clusters_of_wide_rows_are_numbered_bubbles_that_do_not_overlap():
    x = load_digits().data
    models = [softmeans.KMeans.from_centers(rows) for rows in (x[:150], x[20:170])]
    for ax in [*plot.clusters(models[0], x).axes, *plot.compare(models, x).axes]:
        ax.figure.draw_without_rendering()
        assert [text.get_text() for text in ax.texts] == [str(c) for c in range(150)]
        in_points = ax.transData.transform(places(ax, "centers")) * 72 / ax.figure.dpi
        assert pdist(in_points).min() > 12  # the width of three digits


def test_bubbles_lie_among_their_rows_whatever_the_units():
    x = 1000 * load_digits().data + 10**6
    model = softmeans.KMeans(21).fit(x)
    (ax,) = plot.clusters(model, x).axes
    want = PCA(2).fit(x).transform(model.cluster_centers_)
    assert np.abs(places(ax, "centers") - want).max() < 0.1 * np.ptp(want)


def test_profiles_are_the_standardised_members_coloured_by_membership():
    model = softmeans.FuzzyCMeans(3, metric="correlation").fit(IRIS)
    *axes, _ = plot.profiles(model, IRIS).axes
    for cluster, ax in enumerate(axes):
        (lines,), members = ax.collections, model.labels_ == cluster
        u = model.predict_proba(IRIS[members])[:, cluster]
        np.testing.assert_allclose(lines.get_array(), np.sort(u))
        drawn = np.array(lines.get_segments())[:, :, 1]
        np.testing.assert_allclose(drawn, oracle.standard_rows(IRIS[members])[u.argsort()])
    with pytest.raises(ValueError, match="from 0 to 2"):
        plot.profiles(model, IRIS, [3])


def test_compare_matches_clusters_whatever_their_numbers():
    fuzzy = softmeans.FuzzyCMeans(3).fit(IRIS)
    hard = softmeans.KMeans(3, init=fuzzy.cluster_centers_[[1, 2, 0]]).fit(IRIS)
    differing = np.array([1, 2, 0])[hard.labels_] != fuzzy.labels_
    left, right = plot.compare([hard, fuzzy], IRIS).axes
    assert_same_points(places(left, "different"), PCA(2).fit_transform(IRIS)[differing])
    colors = [marks(ax, "rows")[0].get_facecolors() for ax in (left, right)]
    assert (colors[0] != colors[1]).any(axis=1).sum() == differing.sum() > 0


def test_compare_takes_different_numbers_of_clusters():
    axes = plot.compare([softmeans.FuzzyCMeans(c).fit(IRIS) for c in (5, 2, 4, 3)], IRIS).axes
    assert [len(places(ax, "centers")) for ax in axes] == [5, 2, 4, 3]
    assert not marks(axes[0], "different")


def test_the_four_doubtful_banknotes_are_small_points_between_the_clusters(shared_data):
    x = pd.read_csv(shared_data / "banknote.csv").select_dtypes("number").to_numpy()
    models = [softmeans.KMeans(2).fit(x), softmeans.FuzzyCMeans(2).fit(x)]
    ax = plot.compare(models, x).axes[1]
    doubtful = PCA(2).fit_transform(x)[[102, 110, 115, 160]]
    assert_same_points(places(ax, "different"), doubtful)
    assert np.abs(doubtful[:, 0]).max() < np.abs(places(ax, "centers")[:, 0]).min() / 5
    sizes = marks(ax, "rows")[0].get_sizes()
    at = [np.abs(places(ax) - point).sum(axis=1).argmin() for point in doubtful]
    assert sizes[at].max() < np.median(sizes) / 3


def test_convergence_draws_the_history_on_the_users_axes():
    model = softmeans.FuzzyCMeans(3, solver="bezdek").fit(IRIS)
    figure = Figure()
    ax = figure.subfigures(1, 2)[0].subplots()
    assert plot.convergence(model, ax) is figure
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), model.history_)


def test_validity_rings_the_best_of_each_index():
    x, _ = make_blobs(300, centers=[[0, 0], [9, 0], [0, 9], [9, 9]], random_state=0)
    selection = softmeans.select(x, range(2, 7))
    axes = plot.validity(selection).axes
    assert [ax.lines[-1].get_xdata()[0] for ax in axes[:5]] == [4] * 5 and len(axes) == 6
    (ax,) = plot.validity(selection.table, index="xie_beni").axes
    assert list(ax.lines[1].get_ydata()) == [row["xie_beni"] for row in selection.table]


def test_segments_draws_the_fullest_slice():
    volume = np.zeros((9, 10, 11))
    volume[2:5, 2:5] = np.random.default_rng(0).uniform(1, 2, (3, 3, 11))
    volume[6, :, :8] = 5
    found = softmeans.segment(volume, 2, mask="nonzero")
    shown = plot.segments(found).axes[1].images[0].get_array()
    np.testing.assert_array_equal(shown.filled(-1), found.labels[6])


def test_segments_shows_the_light_as_it_fell():
    light = np.linspace(1, 2, 60) * np.ones((60, 1))
    picture = (100 + 50 * (np.indices(light.shape).sum(axis=0) // 5 % 2)) * light
    axes = plot.segments(softmeans.segment(picture, 2, bias=True)).axes
    for ax, expected in ((axes[0], picture), (axes[3], light)):
        assert np.corrcoef(ax.images[0].get_array().ravel(), expected.ravel())[0, 1] > 0.999


def test_a_large_picture_is_thinned_in_proportion():
    found = softmeans.segment(np.tri(900, 1200, dtype=np.uint8), 2)
    assert plot.segments(found).axes[1].images[0].get_array().shape == (450, 600)


def test_mistakes_are_named(tmp_path):
    model = softmeans.FuzzyCMeans(3)
    with pytest.raises(ValueError, match="Call fit first"):
        plot.clusters(model, IRIS)
    with pytest.raises(ValueError, match="3 features"):
        plot.clusters(model.fit(IRIS), IRIS[:, :3])
    with pytest.raises(ValueError, match="missing"):
        plot.clusters(model, IRIS * np.nan)
    with pytest.raises(ValueError, match="select"):
        plot.validity(model)
    with pytest.raises(ValueError, match="same order"):
        plot.compare([replace(model.result_, columns=tuple(n)) for n in ("abcd", "dcba")], IRIS)
    with pytest.raises(ValueError, match=r"\.png"):
        plot.save(Figure(), tmp_path / "picture")


def test_a_failed_save_keeps_the_old_file(tmp_path):
    (tmp_path / "a.svg").write_text("old")
    figure = Figure()
    figure.suptitle(r"$\nope$")
    with pytest.raises(ValueError):
        plot.save(figure, tmp_path / "a.svg")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_neither_pyplot_nor_scikit_learn_is_imported(tmp_path):
    code = """
import sys, numpy as np, softmeans
found = softmeans.segment(np.arange(400.0).reshape(20, 20), 2)
figure = softmeans.plot.clusters(found.result, np.ones((9, 1)))
softmeans.plot.save(figure, sys.argv[1])
assert not {"sklearn", "matplotlib.pyplot"} & set(sys.modules)
"""
    environment = os.environ | {"MPLBACKEND": "TkAgg", "DISPLAY": ""}
    subprocess.run([sys.executable, "-c", code, tmp_path / "a.pdf"], check=True, env=environment)
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")


def test_the_numbers_of_centres_that_coincide_in_the_plane_are_parted():
    corners = [(9 * x, 5 * y, z) for x in range(4) for y in range(2) for z in range(2)]
    rows = np.repeat(corners, 20, axis=0) + np.random.default_rng(0).normal(0, 0.01, (320, 3))
    figure = plot.clusters(softmeans.KMeans.from_centers(corners), rows)
    figure.draw_without_rendering()
    boxes = [text.get_window_extent().padded(-2) for text in figure.axes[0].texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 16
