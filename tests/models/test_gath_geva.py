"""`GathGeva`, against the paper's formulas and scikit-learn's `GaussianMixture`."""

import numpy as np
import pytest
from data_sets import IRIS, IRIS_SPECIES
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from softmeans import GathGeva


def test_memberships_are_inverse_to_the_exponential_distance():
    model = GathGeva(3, tol=1e-9).fit(IRIS)
    gaps = IRIS[:, None] - model.cluster_centers_
    squared = np.einsum("nci,cij,ncj->nc", gaps, np.linalg.inv(model.covariances_), gaps)
    volumes = np.sqrt(np.linalg.det(model.covariances_))
    closeness = 1 / (volumes / model.priors_ * np.exp(squared / 2))
    assert_allclose(model.predict_proba(IRIS), closeness / closeness.sum(1)[:, None], atol=1e-6)
    assert_allclose(model.transform(IRIS), np.sqrt(squared), rtol=1e-6)
    assert_allclose(model.volumes_, volumes, rtol=1e-6)


def test_it_ends_where_a_gaussian_mixture_does(backend_name):
    model = GathGeva(3, tol=1e-8, init=IRIS[[0, 50, 100]], backend=backend_name).fit(IRIS)
    peer = GaussianMixture(3, tol=1e-13, reg_covar=0, max_iter=999, random_state=0).fit(IRIS)
    order = peer.means_[:, 0].argsort()
    assert_allclose(model.cluster_centers_, peer.means_[order], atol=1e-5)
    assert_allclose(model.covariances_, peer.covariances_[order], atol=1e-5)
    assert_allclose(model.priors_, peer.weights_[order], atol=1e-5)
    assert model.score(IRIS) == pytest.approx(150 * peer.score(IRIS))
    assert model.objective_ == pytest.approx(-300 * peer.score(IRIS))


@pytest.mark.parametrize(
    "rows",
    [IRIS, IRIS * 1e20 + 1e24, IRIS * 1e-20, np.column_stack([IRIS, np.ones(150), IRIS[:, 0]])],
    ids=["plain", "large", "small", "singular"],
)
def test_the_default_fit_finds_the_species(rows):
    assert adjusted_rand_score(IRIS_SPECIES, GathGeva(3).fit(rows).labels_) > 0.9


def test_no_seed_prefers_a_flat_cluster_of_rounded_values():
    for seed in range(1, 9):
        labels = GathGeva(3, random_state=seed).fit(IRIS).labels_
        assert adjusted_rand_score(IRIS_SPECIES, labels) > 0.9


def test_a_given_partition_gives_the_first_shapes_and_priors():
    rows, species = IRIS[20:], IRIS_SPECIES[20:]
    model = GathGeva(3, tol=0, max_iter=1, solver="bezdek")
    model.fit(rows, init_memberships=np.eye(3)[species])
    groups = [rows[species == i] for i in range(3)]
    normals = [multivariate_normal(g.mean(axis=0), np.cov(g.T, bias=True)) for g in groups]
    joint = np.array([len(g) * f.pdf(rows) for g, f in zip(groups, normals, strict=True)])
    u = joint / joint.sum(axis=0)
    assert_allclose(model.cluster_centers_, u @ rows / u.sum(axis=1)[:, None], atol=1e-9)


def test_many_clusters_converge_where_the_objective_is_negative():
    rng = np.random.default_rng(0)
    grid = np.stack(np.divmod(np.arange(100), 10), axis=1)
    model = GathGeva(100).fit((grid.repeat(40, 0) + rng.normal(size=(4000, 2)) * [0.1, 0.05]) / 1e3)
    assert model.converged_ and model.objective_ < 0
    assert_allclose(np.median(model.volumes_), 0.1 * 0.05 / 1e6, rtol=0.1)


def test_a_narrow_cluster_inside_a_wide_one():
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.normal(size=(300, 2)) * 0.2, rng.normal(size=(900, 2)) * 5])
    model = GathGeva(2).fit(rows)
    order = model.volumes_.argsort()
    assert_allclose(model.priors_[order], [0.25, 0.75], atol=0.02)
    assert_allclose(model.volumes_[order], [0.04, 25], rtol=0.15)


def test_a_far_row_has_memberships():
    assert_allclose(GathGeva(3).fit(IRIS).predict_proba([[1e9, 0, 0, 0]]).sum(), 1)
