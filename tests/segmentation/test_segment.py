import numpy as np
import oracle
import pytest

import softmeans
from softmeans import segment
from softmeans.segmentation import labelling


def phantom(shape, noise=5.0):
    """Three bands of brightness 180, 60 and 120 along the first axis; and their labels."""
    truth = np.array([2, 0, 1])[np.indices(shape)[0] * 3 // shape[0]]
    return 60.0 * (truth + 1) + np.random.default_rng(0).normal(0, noise, shape), truth


def naive_mixture(image, mask, alpha):
    mixed = image.astype(float)
    for at in zip(*np.nonzero(mask), strict=True):
        window = np.zeros_like(mask)
        window[tuple(slice(max(i - 1, 0), i + 2) for i in at)] = True
        window[at] = False
        if (window & mask).any():
            mixed[at] = (image[at] + alpha * image[window & mask].mean(axis=0)) / (1 + alpha)
    return mixed


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("spatial", [0, 1.5])
@pytest.mark.parametrize("shape", [(13, 9), (7, 6, 5), (13, 9, 3), (7, 6, 5, 2)])
def test_matches_the_oracle(shape, spatial, order, monkeypatch):
    monkeypatch.setattr(labelling, "SLAB_VALUES", 70)
    image = np.asarray(phantom(shape)[0], order=order)
    space = shape[:-1] if shape[-1] < 4 else shape
    mask = np.random.default_rng(1).random(space) < 0.6
    mask[0], mask[-1] = True, False
    rows = naive_mixture(image, mask, spatial)[mask].reshape(mask.sum(), -1)
    start = np.outer([60, 120, 180], np.ones(rows.shape[1]))
    textbook = {"m": 2, "solver": "bezdek", "tol": 0, "max_iter": 20, "init": start[[1, 2, 0]]}
    found = segment(image, 3, mask, spatial, scale="none", **textbook)

    centers = oracle.iterate(rows, start, 2, 20)
    want = oracle.one_pass(rows, centers, 2)
    np.testing.assert_allclose(found.centers, centers.squeeze(), rtol=1e-6)
    np.testing.assert_array_equal(found.labels[mask], want.labels)
    np.testing.assert_allclose(found.memberships[mask], want.memberships, atol=1e-5)
    assert (found.labels[~mask] == -1).all() and not found.memberships[~mask].any()
    for index in (2, np.s_[..., 1], np.s_[::2, 3], (0,) * len(space), mask):
        part = np.stack([plane[index] for plane in np.moveaxis(found.memberships, -1, 0)], -1)
        np.testing.assert_allclose(found.memberships_at(index), part, 1e-6)


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i2", "i8", "f2", "f4"])
def test_any_type_on_every_backend(dtype, backend_name):
    image, truth = phantom((30, 20))
    found = segment(image.astype(dtype), 3, backend=backend_name)
    np.testing.assert_array_equal(found.labels, truth)


@pytest.mark.parametrize("steps", [{"bias": True}, {"spatial": "auto"}])
def test_every_step_gives_the_same_on_a_gpu(steps, cuda_backend):
    first = phantom((24, 30), 12)[0] * np.linspace(0.9, 1.1, 30)
    scans = [first, 5000 - 20 * phantom((24, 30))[0][:, ::-1]]
    first[3, 4] = 1e5
    got, want = (segment(scans, 3, backend=name, **steps) for name in ("cuda", "cpu"))
    assert (got.result.backend, got.n_strays) == ("cuda", 1)
    np.testing.assert_allclose(got.centers, want.centers, rtol=1e-4)
    np.testing.assert_array_equal(got.labels, want.labels)
    np.testing.assert_array_equal(segment(scans, model=want, backend="cuda").labels, want.labels)


def test_colours_are_numbered_by_brightness():
    blue, red, green = colours = np.array([[0, 0, 255], [255, 0, 0], [0, 255, 0]], np.uint8)
    found = segment(np.array([[green, blue], [red, red]]), 3)
    assert found.labels.tolist() == [[2, 0], [1, 1]]
    np.testing.assert_allclose(found.centers, colours, atol=1e-3)
    np.testing.assert_array_equal(found.memberships.argmax(axis=-1), found.labels)


def test_how_a_3d_array_is_read():
    image, truth = phantom((12, 8, 3))
    assert segment(image, 3).labels.shape == (12, 8)
    assert segment(phantom((12, 8, 5))[0], 3).labels.shape == (12, 8, 5)
    np.testing.assert_array_equal(segment(image, 3, channel_axis=None).labels, truth)
    np.testing.assert_array_equal(segment(image, 3, mask=image > 0).labels, truth)
    planes = np.moveaxis(image, -1, 0)
    np.testing.assert_array_equal(segment(planes, 3, channel_axis=0).labels, truth[..., 0])


@pytest.mark.parametrize("spatial", [0, 2])
@pytest.mark.filterwarnings("error")
def test_what_lies_outside_changes_nothing(spatial):
    image, _ = phantom((12, 12))
    mask = np.tri(12, dtype=bool)
    want = segment(image, 3, mask, spatial)
    for other, given in [
        (np.where(mask, image, 0), "nonzero"),
        (np.where(mask, image, np.nan), None),
        (np.where(mask, image, np.inf), mask * np.uint8(255)),
        (image, np.where(mask, 1, np.nan)),
        (np.ma.array(image, mask=~mask), None),
    ]:
        found = segment(other, 3, given, spatial)
        np.testing.assert_array_equal(found.centers, want.centers)
        np.testing.assert_array_equal(found.labels, want.labels)


def test_memberships_wait_and_ignore_later_changes_to_the_image():
    image, truth = phantom((12, 12))
    found = segment(image, 3)
    assert "memberships" not in vars(found)
    image[:] = 0
    np.testing.assert_array_equal(found.memberships.argmax(axis=-1), truth)


@pytest.mark.parametrize("order", "CF")
def test_the_solver_names_a_pixel_by_its_place(order):
    image = np.asarray(phantom((12, 9, 3))[0], order=order)
    image[7, 2] = 0
    with pytest.raises(ValueError, match=r"pixel at \(7, 2\)"):
        segment(image, 3, mask=np.tri(12, 9), metric="cosine")


def test_spatial_removes_speckle():
    image, truth = phantom((60, 60), noise=25)
    errors = [(segment(image, 3, spatial=a).labels != truth).mean() for a in (0, 2)]
    assert errors[1] < errors[0] / 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": np.arange(9)}, "two or three axes"),
        ({"image": np.zeros((0, 5))}, "real numbers"),
        ({"image": np.ones((5, 5), complex)}, "real numbers"),
        ({"image": np.eye(5)}, "2 distinct values, fewer than the 3"),
        ({"image": np.eye(2), "mask": "nonzero"}, "fewer than the 3"),
        ({"image": np.array([[1, 2], [np.inf, 4]])}, r"\(1, 0\) is infinite"),
        ({"mask": np.ones((6, 5))}, r"\(5, 6\).*\(6, 5\)"),
        ({"mask": np.zeros((5, 6))}, "outside the mask"),
        ({"spatial": -1}, "spatial"),
        ({"spatial": np.nan}, "spatial"),
        ({"channel_axis": 2}, "channel_axis"),
        ({"n_clusters": 0}, "n_clusters"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        softmeans.segment(**{"image": phantom((5, 6))[0], "n_clusters": 3} | change)


def test_the_mni152_template(shared_data):
    scan, tissue = (
        np.asarray(
            pytest.importorskip("nibabel").load(shared_data / f"mni152_{name}.nii.gz").dataobj
        )
        for name in ("t1", "tissue")
    )

    def dice(found):
        pairs = [(found.labels == k, tissue == k + 1) for k in range(3)]
        return np.array([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs])

    clean = segment(scan, 3, mask="nonzero")
    np.testing.assert_allclose(clean.centers, [111.2151, 168.4953, 213.1034], atol=0.005)
    np.testing.assert_allclose(dice(clean), [0.75517, 0.909348, 0.941492], atol=1e-5)

    noisy = scan + 20 * np.random.default_rng(0).standard_normal(scan.shape[::-1], np.float32).T
    plain, spatial = (dice(segment(noisy, 3, scan > 0, alpha)).mean() for alpha in (0, 2))
    assert spatial - plain > (dice(clean).mean() - plain) / 2
