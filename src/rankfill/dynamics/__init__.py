"""Series in time: cycles, a slow level and a vector autoregression, as docs/time.md sets out.

The holes are jointly normal with a banded precision, so a gap of any length is crossed in one draw,
at a cost linear in the number of steps.
"""
