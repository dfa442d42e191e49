import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankfill import convex
from rankfill.linalg import shrink

pairs = st.builds(
    lambda height, width, seed: np.random.default_rng(seed).standard_normal((2, height, width)),
    st.integers(1, 8),
    st.integers(1, 8),
    st.integers(0, 2**16),
)
sizes = st.floats(0, 8)


@given(pairs, sizes)
def test_what_shrink_removes_is_a_subgradient(pair, threshold):
    shrunk = convex.shrink(pair[0], threshold)
    removed = pair[0] - shrunk
    assert np.linalg.norm(removed, 2) <= threshold + 1e-10
    assert np.vdot(removed, shrunk) == pytest.approx(
        threshold * np.linalg.norm(shrunk, "nuc"), abs=1e-9
    )


@given(pairs, sizes)
def test_no_point_of_the_ball_is_nearer_than_the_projection(pair, radius):
    projected = convex.project(pair[0], radius)
    removed = pair[0] - projected
    assert convex.nuclear_norm(projected) <= radius + 1e-10
    assert np.vdot(removed, projected) == pytest.approx(
        radius * np.linalg.norm(removed, 2), abs=1e-9
    )


@pytest.mark.parametrize("operator", [shrink.shrink, shrink.project])
@given(pairs, sizes)
def test_operators_are_firmly_nonexpansive_and_take_stacks(operator, pair, size):
    first, second = operator(pair, np.array([size, size]))
    np.testing.assert_allclose(second, operator(pair[1], size), atol=1e-12)
    moved = first - second
    assert np.vdot(moved, moved) <= np.vdot(moved, pair[0] - pair[1]) + 1e-10
