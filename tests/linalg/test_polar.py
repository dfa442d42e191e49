import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankfill.linalg.devices import Device, Processor, Torch
from rankfill.linalg.polar import polar_schedule


def through(schedule, values):
    for a, b, c in schedule:
        values = values * (a + b * values**2) / (1 + c * values**2)
    return values


@given(st.floats(-7, -0.3), st.floats(-6, -1), st.booleans())
def test_schedule_takes_its_range_to_one_and_fades_below(log_lowest, log_tolerance, halley):
    lowest, tolerance = 10**log_lowest, 10**log_tolerance
    schedule = polar_schedule(lowest, tolerance, halley=halley)
    inside = through(schedule, np.geomspace(lowest, 1, 2000))
    assert np.abs(inside - 1).max() <= tolerance * (1 + 1e-6)
    below = through(schedule, np.linspace(0, lowest, 50))
    assert (np.diff(below) > 0).all()
    assert len(schedule) <= np.log(lowest) / -np.log(2.5) + 5


@pytest.mark.parametrize("device", [Processor(), Device("array_api_strict")], ids=["twin", "api"])
@given(st.integers(1, 70), st.integers(0, 90), st.integers(-100, 100), st.integers(0, 2**32))
def test_force_applies_the_schedule_to_the_singular_values(device, columns, extra, power, seed):
    rng = np.random.default_rng(seed)
    stack = rng.standard_normal((2, columns + extra, columns))
    stack[1] += 5 * rng.standard_normal(columns)
    schedule, headroom = (
        polar_schedule(0.004, 0.01, halley=device.halley_rows > 0),
        np.array([1.01, 3.0]),
    )
    u, s, vt = np.linalg.svd(stack, full_matrices=False)
    bounds = headroom * np.sum(s**4, axis=1) ** 0.25
    expected = (u * through(schedule, s / bounds[:, None])[:, None]) @ vt
    polar = device.polar(device.put(stack * 10.0**power), schedule, device.put(headroom))
    np.testing.assert_allclose(device.get(polar), expected, atol=2e-4)


@pytest.mark.parametrize("shape", [(128, 128), (700, 33)])
def test_a_long_schedule_reaches_the_polar_factor(shape):
    stack = np.random.default_rng(0).standard_normal((1, *shape)) + 30
    u, _, vt = np.linalg.svd(stack, full_matrices=False)
    polar = Processor().polar(stack, polar_schedule(1e-6, 1e-6, halley=True), np.array([1.01]))
    np.testing.assert_allclose(polar, u @ vt, atol=1e-3)


@pytest.mark.parametrize("device", [Processor(), Device("array_api_strict")], ids=["gram", "api"])
@pytest.mark.parametrize("smallest", [1.0, 1e-3, 1e-8, 1e-11, 0.0])
def test_nuclear_norm_is_exact_however_small_the_singular_values(device, smallest):
    u, _, vt = np.linalg.svd(np.random.default_rng(0).standard_normal((9, 6)), full_matrices=False)
    singular = np.array([smallest, 2 * smallest, 3 * smallest, 4, 5, 6])
    norms = device.nuclear_norm(device.put(np.array([(u * singular) @ vt, u @ vt])))
    np.testing.assert_allclose(norms, [singular.sum(), 6], rtol=2e-12)


@pytest.mark.parametrize("name", ["cpu", "cuda"])
@pytest.mark.parametrize("lowest", [1e-2, 1e-5])
@pytest.mark.parametrize("shape", [(1, 1), (7, 5), (60, 60), (100, 33), (130, 70)])
def test_half_precision_force_is_close_to_the_float32_one(name, lowest, shape):
    torch = pytest.importorskip("torch")
    if name == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    stack = np.random.default_rng(0).standard_normal((3, *shape))
    device, headroom = Torch(name=name), np.array([1.01, 2.0, 5.0])
    schedule = polar_schedule(lowest, 0.01, halley=False)
    polar = device.get(device.polar(device.put(stack), schedule, device.put(headroom)))
    expected = Processor().polar(stack, schedule, headroom)
    assert np.linalg.norm(polar - expected) < 0.02 * np.linalg.norm(expected)
