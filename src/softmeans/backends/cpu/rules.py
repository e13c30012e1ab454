"""Turn a strip's distances, in place, into memberships or into the weights of the sums.

The formulas are in `softmeans.models`. For the fuzzy rule, with r = d_min / d and
p = r^(1/(m−1)), both at most 1, and s = Σp: u = p / s, u^m = p r s^−m and the cost is
d_min s^(1−m). So nothing overflows, and there is one power per pair.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from softmeans.backends.cpu.emitter import Memory, Value, Variable
from softmeans.backends.cpu.plan import GENERAL, HARD, TILE
from softmeans.backends.cpu.power import exp2, log2, power, whole_power
from softmeans.backends.cpu.workspace import Lines
from softmeans.values import INVALID, NOISE


@dataclass
class Strip:
    """The rows from `first` on in the tile, as many as four registers hold."""

    w: Lines
    first: Value

    def read(self, lines: Memory, line: Value | int = 0) -> Value:
        return lines[self.first + line * TILE, self.w.e.strip]

    def clusters(self) -> Iterator[tuple[Value, Value]]:
        """Emit a loop over the centres and their lines of `pairs`."""
        with self.w.e.loop(self.w.n_lines) as c:
            yield c, self.read(self.w.pairs, c)

    def write(self, c: Value, values: Value) -> None:
        self.w.pairs[self.first + c * TILE] = values

    def nearest_or_noise(self) -> Value:
        return self.w.e.minimum(self.read(self.w.nearest), self.w.reals.noise)


Keep = Callable[[Value, Value], None]  # takes a centre's index and its finished line
AddCost = Callable[[Value], None]


@dataclass
class Exponent:
    """The powers that one kind of m needs."""

    share: Callable[[Value], Value]  # x^(1/(m−1))
    less_one: Callable[[Value], Value]  # x^(m−1)
    minus_m: Callable[[Value], Value]  # x^−m


def _exponents(w: Lines) -> Iterator[Exponent]:
    """Emit a branch for each kind of m above 1: 2, 1 + 1/integer, and any other."""
    e, whole, reals = w.e, w.sizes.whole_exponent, w.reals

    def general(share: Callable[[Value], Value]) -> Exponent:
        return Exponent(
            lambda x: e.where(x >= reals.least_ratio, share(x), 0),
            lambda x: power(e, x, reals.m - 1),
            lambda x: power(e, x, 0 - reals.m),
        )

    with e.when(whole.equals(1)):
        yield Exponent(lambda x: x, lambda x: x, lambda x: 1 / (x * x))
    with e.when(whole > 1):
        yield general(lambda x: whole_power(e, e.maximum(x, reals.least_ratio), whole))
    with e.when(whole.equals(GENERAL)):
        yield general(lambda x: power(e, x, reals.exponent))


def labels(s: Strip) -> Value:
    """Return each row's label as a float, as `Backend.assign` defines it."""
    w, e = s.w, s.w.e
    label, least = Variable(e.full(INVALID, e.strip)), Variable(e.full(np.inf, e.strip))
    for c, distance in s.clusters():
        if w.variant.rule in ("possibilistic", "damped"):
            distance *= 1 / w.etas[c]
        if w.variant.rule == "entropy" and w.variant.whitened:
            distance += w.offsets[c]
        label.value = e.where(distance < least.value, c.to(e.dtype), label.value)
        least.value = e.minimum(distance, least.value)
    return e.where((least.value > w.reals.noise) & (least.value < np.inf), NOISE, label.value)


def _shares(s: Strip, nearest: Value, exponent: Exponent) -> Iterator[tuple[Value, ...]]:
    """Emit a loop that gives each centre's index, d, r and p.

    A power is one long chain of instructions, so two centres go in step if registers allow.
    """
    e = s.w.e
    for first, size in e.in_groups(s.w.n_lines, e.group // 2):
        distances = [s.read(s.w.pairs, first + k) for k in range(size)]
        # 0/0 gives 1: centres on a row share it.
        ratios = e.minimum(e.join([nearest] * size) / e.join(distances), 1)
        shares = exponent.share(ratios).split(e.strip)
        for k, ratio in enumerate(ratios.split(e.strip)):
            yield first + k, distances[k], ratio, shares[k]


def _hard(s: Strip, weight: Value, keep: Keep) -> None:
    """Give all of `weight` to the first nearest centre."""
    e, nearest, left = s.w.e, s.nearest_or_noise(), Variable(weight)
    for c, distance in s.clusters():
        keep(c, e.where(distance.equals(nearest), left.value, 0))
        left.value = e.where(distance.equals(nearest), 0, left.value)


def _damping(s: Strip, c: Value, distance: Value) -> Value:
    return s.w.etas[c] / (distance + s.w.etas[c])


def _fuzzy_weights(s: Strip, weight: Value, keep: Keep, add_cost: AddCost) -> None:
    w, nearest = s.w, s.nearest_or_noise()
    damped = w.variant.rule == "damped"
    with w.e.when(w.sizes.whole_exponent.equals(HARD)):
        _hard(s, weight, keep)
        add_cost(weight * nearest)
    for exponent in _exponents(w):
        total = Variable(exponent.share(nearest / w.reals.noise))
        damped_total = Variable(total.value)
        for c, distance, ratio, share in _shares(s, nearest, exponent):
            total.value += share
            if damped:
                typicality = _damping(s, c, distance)
                damped_total.value += share * typicality
                share *= typicality * typicality
            s.write(c, share * ratio)
        scale = weight * exponent.minus_m(total.value)
        for c, unscaled in s.clusters():
            keep(c, unscaled * scale)
        add_cost(nearest * scale * (damped_total if damped else total).value)


def _fuzzy_memberships(s: Strip) -> None:
    w, nearest = s.w, s.nearest_or_noise()
    with w.e.when(w.sizes.whole_exponent.equals(HARD)):
        _hard(s, w.e.full(1, w.e.strip), s.write)
    for exponent in _exponents(w):
        total = Variable(exponent.share(nearest / w.reals.noise))
        for c, _, _, share in _shares(s, nearest, exponent):
            total.value += share
            s.write(c, share)
        scale = 1 / total.value
        for c, share in s.clusters():
            s.write(c, share * scale)


def _typicalities(s: Strip) -> Iterator[tuple[Exponent, Value, Value, Value]]:
    """Emit loops over the centres, with d / η and the classic typicality."""
    w = s.w
    for exponent in _exponents(w):
        for c, distance in s.clusters():
            ratio = w.e.minimum(distance * (1 / w.etas[c]), 1 / w.reals.least_ratio)
            yield exponent, c, ratio, 1 / (1 + exponent.share(ratio))


def _classic_weights(s: Strip, weight: Value, keep: Keep, add_cost: AddCost) -> None:
    for exponent, c, ratio, typicality in _typicalities(s):
        partial = exponent.less_one(typicality) * weight
        keep(c, partial * typicality)
        add_cost(partial * ratio * s.w.etas[c])


def _classic_memberships(s: Strip) -> None:
    for _, c, _, typicality in _typicalities(s):
        s.write(c, typicality)


def _damped_memberships(s: Strip) -> None:
    for c, distance in s.clusters():
        s.write(c, _damping(s, c, distance))


def _exponentials(s: Strip) -> tuple[Value, Value]:
    """Write exp((d_min − d) / T), and return d_min and the sum of what was written."""
    w, e, least = s.w, s.w.e, Variable(s.read(s.w.nearest))
    if w.variant.whitened:
        least.value = e.full(np.inf, e.strip)
        for c, distance in s.clusters():
            s.write(c, distance + w.offsets[c])
            least.value = e.minimum(distance + w.offsets[c], least.value)
    nearest, total = least.value, Variable(e.full(0, e.strip))
    rate = -1 / (w.reals.softness * np.log(2))
    reach = 0.47 * np.finfo(e.dtype).minexp / rate  # beyond it, sums would meet slow subnormals
    for c, distance in s.clusters():
        share = e.where(distance - nearest < reach, exp2(e, distance - nearest, rate), 0)
        total.value += share
        s.write(c, share)
    return nearest, total.value


def _entropy_weights(s: Strip, weight: Value, keep: Keep, add_cost: AddCost) -> None:
    w, (nearest, total) = s.w, _exponentials(s)
    scale = weight / total
    for c, share in s.clusters():
        keep(c, share * scale)
    bits = log2(w.e, w.n_lines.to(w.e.dtype) / total)
    add_cost(weight * w.e.fma(bits, w.reals.softness * np.log(2), nearest))


def _entropy_memberships(s: Strip) -> None:
    scale = 1 / _exponentials(s)[1]
    for c, share in s.clusters():
        s.write(c, share * scale)


def _thresholded(s: Strip) -> Iterator[tuple[Value, Value, Value]]:
    """Emit a loop over the centres, with r and the polynomial fuzzifier's membership."""
    e, beta, nearest = s.w.e, s.w.reals.softness, s.read(s.w.nearest)
    for c, distance in s.clusters():
        s.write(c, e.minimum(nearest / distance, 1))
    threshold, total, count, before = (Variable(e.full(x, e.strip)) for x in (beta, 0, 0, 1))
    with e.repeat(lambda: ~(~count.value.equals(before.value)).bit_mask().equals(0)):
        before.value, total.value, count.value = count.value, *[e.full(0, e.strip)] * 2
        for _, ratio in s.clusters():
            active = ratio > threshold.value
            total.value = e.where(active, total.value + ratio, total.value)
            count.value = e.where(active, count.value + 1, count.value)
        risen = beta * total.value / e.fma(count.value - 1, beta, 1)
        threshold.value = e.maximum(risen, threshold.value)
    scale = e.fma(count.value - 1, beta, 1) / (total.value * (1 - beta))
    for c, ratio in s.clusters():
        yield c, ratio, e.minimum(e.maximum(ratio - threshold.value, 0) * scale, 1)


def _polynomial_weights(s: Strip, weight: Value, keep: Keep, add_cost: AddCost) -> None:
    e, beta = s.w.e, s.w.reals.softness
    square, linear = (1 - beta) / (1 + beta), 2 * beta / (1 + beta)
    total = Variable(e.full(0, e.strip))
    for c, ratio, membership in _thresholded(s):
        share = membership * e.fma(membership, square, linear)
        total.value += share / e.maximum(ratio, np.finfo(e.dtype).tiny)
        keep(c, share * weight)
    add_cost(weight * s.read(s.w.nearest) * total.value)


def _polynomial_memberships(s: Strip) -> None:
    for c, _, membership in _thresholded(s):
        s.write(c, membership)


WEIGHTS = {
    "fuzzy": _fuzzy_weights,
    "damped": _fuzzy_weights,
    "possibilistic": _classic_weights,
    "entropy": _entropy_weights,
    "polynomial": _polynomial_weights,
}
MEMBERSHIPS = {
    "fuzzy": _fuzzy_memberships,
    "damped": _damped_memberships,
    "possibilistic": _classic_memberships,
    "entropy": _entropy_memberships,
    "polynomial": _polynomial_memberships,
}
