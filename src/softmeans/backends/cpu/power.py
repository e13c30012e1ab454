"""x**y on vectors, through polynomials for log2 and exp2."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from softmeans.backends.cpu.emitter import Emitter, Operand, Value, Variable

# By the size of a float; each polynomial's relative error is near 1e-7, or 1e-14.
LOG_DEGREE = {4: 2, 8: 5}
EXP_DEGREE = {4: 4, 8: 9}


def power(e: Emitter, x: Value, y: Value) -> Value:
    """For positive, normal x and a normal result; anything else gives garbage."""
    return exp2(e, log2(e, x), y)


def whole_power(e: Emitter, x: Value, exponent: Value) -> Value:
    """x**exponent for an integer exponent ≥ 1, by squaring."""
    result, base, bits = Variable(x), Variable(x), Variable(exponent - 1)
    with e.repeat(lambda: bits.value > 0):
        with e.when((bits.value & 1) > 0):
            result.value *= base.value
        bits.value >>= 1
        with e.when(bits.value > 0):
            base.value *= base.value
    return result.value


def log2(e: Emitter, x: Value) -> Value:
    """For positive, normal x."""
    info, integer = np.finfo(e.dtype), f"i{e.dtype.itemsize}"

    def bits(number: float) -> int:
        return int(np.array(number, e.dtype).view(integer))

    # x = fraction * 2**exponent, with the fraction in [√½, √2).
    shifted = x.view(integer) + (bits(1) - bits(0.5**0.5))
    fraction = ((shifted & (2**info.nmant - 1)) + bits(0.5**0.5)).view(e.dtype)
    biased = ((shifted >> info.nmant) | bits(2.0**info.nmant)).view(e.dtype)
    exponent = biased - (2.0**info.nmant + info.maxexp - 1)

    t = (fraction - 1) / (fraction + 1)
    series = _polynomial(
        e,
        t * t,
        lambda square: 2 / np.log(2) * np.arctanh(square**0.5) / square**0.5,
        (0, (3 - 8**0.5) ** 2),
        LOG_DEGREE[e.dtype.itemsize],
    )
    return e.fma(t, series, exponent)


def exp2(e: Emitter, a: Value, b: Value) -> Value:
    """2**(a b), if that is normal."""
    mantissa, integer = np.finfo(e.dtype).nmant, f"i{e.dtype.itemsize}"
    rounder = 1.5 * 2.0**mantissa  # adding it leaves the nearest integer in the low bits
    rounded = e.fma(a, b, rounder)
    z = e.fma(a, b, rounder - rounded)
    series = _polynomial(
        e,
        z,
        lambda z: np.expm1(np.log(2) * (z + 1e-300)) / (z + 1e-300),
        (-0.5, 0.5),
        EXP_DEGREE[e.dtype.itemsize],
    )
    return (e.fma(z, series, 1).view(integer) + (rounded.view(integer) << mantissa)).view(e.dtype)


def _polynomial(
    e: Emitter, x: Value, function: Callable[[Any], Any], domain: tuple[float, float], degree: int
) -> Value:
    fitted = Chebyshev.interpolate(function, degree, list(domain)).convert(kind=Polynomial)
    total: Operand = fitted.coef[-1]
    for coefficient in fitted.coef[-2::-1]:
        total = e.fma(total, x, coefficient)
    return total
