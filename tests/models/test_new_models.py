"""Models added from outside, by the recipe in docs/architecture.md."""

import ast
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import oracle
import pytest
from data_sets import IRIS
from numpy.testing import assert_allclose, assert_array_equal

import softmeans
from softmeans import FuzzyCMeans, models, solver
from softmeans.backends.cpu import plan
from softmeans.estimators.base import Clusterer
from softmeans.io.model_file import save_result
from softmeans.models.base import Geometry, Rule, with_rule
from softmeans.params import Params

pytestmark = pytest.mark.filterwarnings("error")

START = IRIS[[0, 50, 100]]


class UnitManhattan(Geometry):
    """City-block distances between rows of length 1. It allows itself nothing."""

    kernel = "unit-manhattan"
    title = "The unit Manhattan metric"

    def squared_distance(self, a, b):
        return np.abs(a - b).sum(axis=-1) ** 2

    def normalize(self, points):
        return oracle.unit_rows(points)


class EqualScales(Rule):
    """Typicalities with one scale for all clusters: the least of their mean distances."""

    kernel = "possibilistic"
    arrays = {"etas": 0}  # noqa: RUF012
    starts_from = "fuzzy"

    def start(self, fitted, mean_costs):
        return with_rule(fitted, self, etas=np.full_like(mean_costs, mean_costs.min()))


@dataclass(kw_only=True, eq=False, repr=False)
class EqualScaleCMeans(Clusterer):
    _algorithm = "equal"

    m: float = 2
    noise_distance: float | None = None


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(models.GEOMETRIES, "unit", f"{__name__}:UnitManhattan")
    monkeypatch.setitem(plan.METRICS, "unit-manhattan", ("differences", 1, True))
    monkeypatch.setitem(models.RULES, "equal-scales", f"{__name__}:EqualScales")
    monkeypatch.setitem(models.ALGORITHMS, "equal", models.Algorithm("Equal", "equal-scales"))


def saved_and_loaded(model, folder):
    softmeans.save(model, folder / "model.json")
    return softmeans.load(folder / "model.json")


@pytest.mark.parametrize("n_steps", [1, 2, 6])
def test_a_new_geometry_takes_plain_steps_on_unshifted_float64_rows(n_steps):
    x = IRIS.astype(np.float32)
    model = FuzzyCMeans(3, m=2, metric="unit", init=START, max_iter=n_steps, backend="cpu")
    with pytest.warns(UserWarning, match="did not converge"):
        model.fit(x)

    rows, want = oracle.unit_rows(x.astype(float)), oracle.unit_rows(START)
    for _ in range(n_steps):
        want = oracle.unit_rows(oracle.step(rows, want, 2, metric="manhattan"))
    assert_allclose(model.cluster_centers_, want, rtol=1e-12)


def test_a_new_geometry_fits_unaided_and_is_saved(tmp_path):
    model = FuzzyCMeans(3, metric="unit", backend="cpu").fit(IRIS)

    centers = model.cluster_centers_
    want = oracle.one_pass(oracle.unit_rows(IRIS), centers, model.m_, metric="manhattan")
    assert_allclose(centers, oracle.unit_rows(want.sums), atol=1e-4)
    assert model.objective_ == pytest.approx(want.objective)
    assert_allclose(saved_and_loaded(model, tmp_path).predict_proba(IRIS), want.memberships)
    assert softmeans.validity(model, IRIS)["partition_coefficient"] == pytest.approx(
        (want.memberships**2).sum() / len(IRIS)
    )


def test_a_new_rule_goes_on_from_the_fuzzy_fit_and_is_saved(tmp_path):
    fuzzy, model = FuzzyCMeans(2, m=2).fit(IRIS), EqualScaleCMeans(2).fit(IRIS)

    first = oracle.one_pass(IRIS, fuzzy.cluster_centers_, 2)
    eta = ((first.memberships**2 * first.squared).sum(axis=0) / first.mass[:, 0]).min()
    centers, etas = model.cluster_centers_, np.full(2, eta)
    want = oracle.one_pass(IRIS, centers, 2, rule="possibilistic", etas=etas)
    assert_allclose(centers, want.sums / want.mass, atol=1e-3)
    assert_allclose(model.predict_proba(IRIS), want.memberships, rtol=1e-6)

    loaded = saved_and_loaded(model, tmp_path)
    assert (type(loaded), loaded.result_.state.rule.name) == (EqualScaleCMeans, "equal-scales")
    assert_array_equal(loaded.predict_proba(IRIS), model.predict_proba(IRIS))


def test_what_a_new_model_does_not_claim_is_refused():
    model = FuzzyCMeans(3, metric="unit")
    assert not model.__sklearn_tags__().input_tags.allow_nan
    with pytest.raises(ValueError, match=r"unit Manhattan metric cannot take missing .* row 150"):
        model.fit(np.vstack([IRIS, [1, 2, np.nan, 4]]))
    with pytest.raises(ValueError, match="Leave out the scaling"):
        Params(metric="unit", column_scales=(1.0, 2.0))
    with pytest.raises(ValueError, match="Equal needs m > 1"):
        EqualScaleCMeans(2, m=1).fit(IRIS)
    with pytest.raises(ValueError, match="Equal takes no noise_distance"):
        EqualScaleCMeans(2, noise_distance=1.0).fit(IRIS)


def test_a_name_that_the_table_or_a_kernel_lacks_is_an_error(monkeypatch, tmp_path):
    result = FuzzyCMeans(3, metric="unit", backend="cpu").fit(IRIS).result_
    save_result(replace(result, params=Params(3)), tmp_path / "m.json")
    monkeypatch.delitem(models.GEOMETRIES, "unit")
    with pytest.raises(ValueError, match=r"must be one of .* got 'unit'"):
        FuzzyCMeans(3, metric="unit").fit(IRIS)
    with pytest.raises(ValueError, match=r"must be one of .* got 'unit'"):
        softmeans.load(tmp_path / "m.json")

    monkeypatch.setitem(models.GEOMETRIES, "unit", f"{__name__}:UnitManhattan")
    monkeypatch.setattr(UnitManhattan, "kernel", "chebyshev")
    with pytest.raises(ValueError, match="no kernel for the metric 'chebyshev'"):
        FuzzyCMeans(3, metric="unit", backend="cpu").fit(IRIS)


def test_the_command_line_offers_the_tables_names_without_loading_numpy():
    code = """
import sys
from softmeans import models
models.GEOMETRIES["unit"] = "elsewhere:Unit"
models.ALGORITHMS["equal"] = models.Algorithm("Equal")
from softmeans.cli import app
app(["fit", "--help"], standalone_mode=False)
assert "numpy" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "fcm|kmeans|pcm|gk|soft|polynomial|gg|equal" in done.stdout
    assert "euclidean|cosine|manhattan|correlation|unit" in done.stdout


@pytest.mark.parametrize(
    "path", sorted(Path(solver.__file__).parent.glob("*.py")), ids=lambda p: p.name
)
def test_the_solver_names_no_model(path, monkeypatch):
    monkeypatch.undo()
    names = {*models.ALGORITHMS, *models.GEOMETRIES, *models.RULES}
    names |= {"algorithm", "metric", "rule_name", "kernel", "classic", "etas", "whiteners"}
    # partial_fit lists the parameters that may not change between batches.
    code = re.sub(r"^MODEL_PARAMETERS = .*", "", path.read_text("utf-8"), flags=re.M)
    used = set()
    for node in ast.walk(ast.parse(code)):
        for field in "id", "attr", "arg", "name", "value":
            used.add(str(getattr(node, field, "")).lower())
        used.update((getattr(node, "module", None) or "").split("."))
    assert used & names == set()
