"""What a chain's search remembers from one review to the next."""

from dataclasses import dataclass, field


@dataclass
class History:
    variances: list[float] = field(default_factory=list)
    """The typical noise variance after each sweep."""
    stalls: int = 0
    """Times that pruning undid growth."""
    unchanged: int = 0
    """Sweeps since the structure last changed."""
    settled: bool = False
    field_dropped: bool = False
    drifters: list[int] = field(default_factory=list)
    """The lines that have been given a factor of their own."""
