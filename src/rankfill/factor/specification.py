"""Which ingredients a factor model has."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Specification:
    """None leaves a choice to selection. Pairs are for the rows, then the columns."""

    rank: int | None = None
    ordered: tuple[bool | None, bool | None] = (None, None)
    """Whether the factors follow a dynamic prior."""
    mask: bool | None = None
    """Whether the factors are regressed on which cells are observed."""
    field: bool | None = None
    heavy_noise: bool | None = None
    heavy_factors: bool = True
    uneven_noise: bool = True
    warps: bool | None = None
    shared_units: bool = True
    """If not, each column was standardised alone, and its offset and noise pool with no other's."""
    prior_shape: float = 1.0
    """Of the Gamma priors on precisions."""

    @property
    def row_offsets(self) -> bool:
        """Across units they mean nothing, and a factor is found where one is needed."""
        return self.shared_units or self.rank is not None
