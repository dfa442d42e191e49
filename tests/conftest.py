"""Settings that every test shares."""

from hypothesis import HealthCheck, settings

# The same examples on every run, and no clock: a first call may compile a kernel.
settings.register_profile(
    "rankfill",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("rankfill")
