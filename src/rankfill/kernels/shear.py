"""Gibbs draws of shears U_p += t·U_q, V_q −= t·V_p, which keep UVᵀ, from quadratic forms alone."""

from rankfill.arrays import Array
from rankfill.kernels.compile import helper, kernel


@helper
def _shear(forms: Array, transform: Array, target: int, source: int, amount: float) -> None:
    size = len(transform)
    for form in range(len(forms)):
        for other in range(size):
            forms[form, target, other] += amount * forms[form, source, other]
        forms[form, target, target] += amount * forms[form, target, source]
        for other in range(size):
            forms[form, other, target] = forms[form, target, other]
    for other in range(size):
        transform[target, other] += amount * transform[source, other]


@kernel
def draw_shears(
    left: Array,
    left_mix: Array,
    to_left: Array,
    right: Array,
    right_mix: Array,
    to_right: Array,
    normals: Array,
) -> None:
    """Draw every shear once. Row k of `to_left` and `to_right` gives the new column k.

    Column k of a side has energy Σ_t mix[k, t]·forms[t, k, k] / 2, so each t is normal. The last
    column on the left and the first on the right are constants, which never change.
    """
    size = len(normals)
    for p in range(size - 1):
        for q in range(1, size):
            if p == q:
                continue
            precision, slope = 0.0, 0.0
            for form in range(len(left)):
                precision += left_mix[p, form] * left[form, q, q]
                slope += left_mix[p, form] * left[form, p, q]
            for form in range(len(right)):
                precision += right_mix[q, form] * right[form, p, p]
                slope -= right_mix[q, form] * right[form, q, p]
            if precision > 0:
                amount = normals[p, q] / precision**0.5 - slope / precision
                _shear(left, to_left, p, q, amount)
                _shear(right, to_right, q, p, -amount)
