"""Mix each pixel with its neighbours against noise, and choose how strongly."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softmeans.io.images.base import Mask
from softmeans.segmentation.pixels import Positions, in_memory_order, sample_positions
from softmeans.values import Floats, working_dtype

SAMPLE_PIXELS = 8192
LEAST_PIXELS = 32  # with all their neighbours, to tell noise from detail
FLAT_SHARE = 0.25  # of the patches, which count as flat
MEDIAN_DEVIATION = 0.6745  # of a standard normal
# Blur moves the borders between classes, which costs labels more than its squared error shows.
# This share of the least-squares weight gave the best Dice on brain scans of 1 and 2 mm.
CAUTION = 0.6
MOST_NOISE_SHARE = 0.93
LEAST_NOISE_SHARE = 0.1
MOST_REACH = {2: 3, 3: 1}  # of a window, by the number of axes


def check_spatial(spatial: Any) -> None:
    is_auto = isinstance(spatial, str) and spatial == "auto"
    if not (is_auto or (isinstance(spatial, Real) and 0 <= float(spatial) < math.inf)):
        raise ValueError(f'spatial must be a finite number ≥ 0 or "auto"; got {spatial!r}.')


def smoothed(values: NDArray[Any], inside: Mask, trusted: Mask, alpha: float) -> NDArray[Any]:
    """Mix each pixel inside with the mean of those of its 8, or 26, neighbours that are trusted.

    Clustering the mixture has the centre update of Chen and Zhang's FCM_S1, at the plain cost.
    """
    mixed = values.astype(working_dtype(values.dtype), order="K")
    counts = _neighbour_sums(trusted.view(np.uint8))
    changed = inside & (counts > 0)
    for channel in np.moveaxis(mixed, -1, 0):
        step = _neighbour_sums(np.where(trusted, channel, 0))
        step /= np.maximum(counts, 1)
        np.subtract(step, channel, out=step, where=changed)
        step *= alpha / (1 + alpha)
        np.add(channel, step, out=channel, where=changed)
    return mixed


def _neighbour_sums(plane: NDArray[Any]) -> NDArray[Any]:
    """Sum a window of 3 along each axis in turn, and take the pixel itself out."""
    total = plane
    for axis in range(plane.ndim):
        before, total = total.swapaxes(0, axis), total.copy("K")
        total.swapaxes(0, axis)[1:] += before[:-1]
        total.swapaxes(0, axis)[:-1] += before[1:]
    total -= plane
    return total


def strength_for_noise(values: NDArray[Any], inside: Mask, own_units: bool) -> float:
    """Return the α of `smoothed` that suits an image's noise: a weight w is α = w / (1 − w)."""
    share = min(_noise_share(values, inside, own_units), MOST_NOISE_SHARE)
    return round(CAUTION * share / (1 - share), 1)


def _noise_share(values: NDArray[Any], inside: Mask, own_units: bool) -> float:
    """Return the weight of the neighbours' mean x̄ that leaves a pixel x the least squared error.

    x differs from x̄ by noise and by detail, and the weight is the noise's share,
    σ² (1 − r) / E(x − x̄)², where r is the noise's mean correlation with the neighbours'.
    With `own_units`, each channel counts by its own variance.
    """
    patches, kernel = _patches(values, inside, step=1)
    if len(patches) < LEAST_PIXELS:
        return 0.0
    noise, size = _variance(kernel @ patches), len(kernel)
    # Resampling spreads noise over adjacent pixels, so that it shows in full only at a wider step.
    # Detail overstates it at a step of 3, and the ringing of a zero-filled scan at 2.
    wider = np.min([_noise_in_flat_patches(values, inside, step) for step in (2, 3)], axis=0)
    if np.isfinite(wider).all():
        full, axes = np.maximum(wider, noise), round(math.log(size, 3))
        seen = np.divide(noise, full, out=np.ones_like(full), where=full > 0)
        adjacent = 0.75 * (1 - seen ** (1 / axes))  # the correlation that would hide the rest
        noise = np.maximum(noise, full * (1 - ((1 + 2 * adjacent) ** axes - 1) / (size - 1)))
    own = patches[:, size // 2]
    differences = ((own - (patches.sum(axis=1) - own) / (size - 1)) ** 2).mean(axis=0)
    variances = own.var(axis=0) if own_units else np.ones(len(noise))
    weights = np.divide(1, variances, out=np.zeros_like(noise), where=variances > 0)
    return min(float(weights @ noise / (weights @ differences or math.inf)), 1.0)


def _patches(values: NDArray[Any], inside: Mask, step: int) -> tuple[Floats, Floats]:
    """Return some pixels with their neighbours `step` away, (n, 9 or 27, channels), and a kernel.

    The kernel has unit length, and takes second differences along every axis in turn. That cancels
    nearly all detail and leaves the noise (Immerkær 1996).
    """
    offsets = step * _window(inside.shape, 1, step)
    patches, valid = _around(values, inside, sample_positions(inside, SAMPLE_PIXELS), offsets)
    patches = patches[valid.all(axis=1)].astype(np.float64)
    # A blank background or a saturated area says nothing about the noise elsewhere.
    patches = patches[(patches != patches[:, :1]).any(axis=(1, 2))]
    kernel = np.where(offsets == 0, -2.0, 1.0).prod(axis=1)
    return patches, kernel / np.linalg.norm(kernel)


def _window(shape: tuple[int, ...], reach: int, step: int = 1) -> NDArray[np.intp]:
    """Return the offsets of a window's pixels, (k, axes); it is flat along a short axis."""
    reaches = np.array([min(reach, (length - 1) // (2 * step)) for length in shape])
    return np.indices(2 * reaches + 1).reshape(len(shape), -1).T - reaches


def _around(
    values: NDArray[Any], inside: Mask, where: Positions, offsets: NDArray[np.intp]
) -> tuple[NDArray[Any], Mask]:
    """Return a window at each pixel, (n, k, channels), and which of its pixels are inside.

    At the image's edges the windows are moved in.
    """
    reach, turn = offsets.max(axis=0), -1 if np.isfortran(inside) else 1
    middles = np.stack(where, axis=1).clip(reach, np.subtract(inside.shape, reach) - 1)
    values, inside = in_memory_order(values, inside)
    strides = np.cumprod([1, *inside.shape[:0:-1]])[::-turn]
    places = (middles @ strides)[:, None] + offsets @ strides
    return values.reshape(inside.size, -1)[places], inside.ravel().take(places)


def _noise_in_flat_patches(values: NDArray[Any], inside: Mask, step: int) -> Floats:
    """Return each channel's σ² where there is least detail, or ∞ if the patches are too few.

    Flatness leaves out the kernel's own response, so choosing by it does not favour low noise.
    """
    patches, kernel = _patches(values, inside, step)
    if (count := int(FLAT_SHARE * len(patches))) < LEAST_PIXELS:
        return np.full(values.shape[-1], np.inf)
    responses = kernel @ patches
    detail = len(kernel) * patches.var(axis=1) - responses**2
    return _variance(np.take_along_axis(responses, detail.argsort(axis=0)[:count], axis=0))


def _variance(responses: Floats) -> Floats:
    return np.asarray(np.median(np.abs(responses), axis=0) / MEDIAN_DEVIATION) ** 2


def denoised(values: NDArray[Any], inside: Mask, where: Positions) -> Floats:
    """Return some pixels, (n, channels), each mixed with the mean of a window that suits the noise.

    The window is widened for as long as its mean predicts the pixel better.
    """
    own = values[where].astype(np.float64)
    share = _noise_share(values, inside, own_units=True)
    if share < LEAST_NOISE_SHARE:
        return own
    sums, counts = np.zeros_like(own), np.zeros((len(own), 1))
    best, least = own, math.inf
    for reach in range(1, MOST_REACH[inside.ndim] + 1):
        offsets = _window(inside.shape, reach)
        if not len(ring := offsets[np.abs(offsets).max(axis=1) == reach]):
            break
        beside, valid = _around(values, inside, where, ring)
        counts[:, 0] += np.count_nonzero(valid, axis=1)
        beside[~valid] = 0
        sums += np.ones(len(ring)) @ beside
        means = np.divide(sums, counts, out=own.copy(), where=counts > 0)
        # A median, since edges are few and only the pixels between them fix a field.
        if (error := np.median(np.abs(means - own).sum(axis=1))) >= least:
            break
        best, least = means, error
    return own + share * (best - own)
