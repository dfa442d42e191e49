"""What counts as a whole number, wherever an option must be one."""

from numbers import Integral


def is_whole(value: object, least: int) -> bool:
    """Python's and NumPy's integers from `least` up. True and 3.0 are more likely mistakes."""
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least
