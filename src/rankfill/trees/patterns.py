"""Training rows that lack what the rows to be filled lack.

A column is learned from rows that have it. If it goes missing together with others, as a lab panel
or a one-hot group does, those rows have predictors that its holes never have. So they are given the
holes' patterns, some of them thinned, as they are in the course of a joint draw.
"""

import numpy as np

from rankfill.arrays import Array

_EXCESS = 0.4
"""Two columns go missing together if one's hole raises the chance of the other's by this much."""
_THINNED = 0.4
_MOST_BLOCKS = 4


def training_masks(
    holes: Array, learned: list[int], rng: np.random.Generator
) -> list[tuple[list[int], Array]]:
    """Pairs: some of the `learned` columns, and the (rows, columns) cells to hide from them."""
    count, missing = len(holes), holes.sum(axis=0)
    both = holes.T.astype(np.float32) @ holes
    excess = both / np.maximum(missing, 1) - (missing[:, None] - both) / (count - missing)
    # Two standard errors are taken off, since a few holes may coincide by chance.
    linked = excess - 1 / np.sqrt(np.maximum(missing, 1)) > _EXCESS
    linked |= linked.T
    blocks = np.arange(len(missing))
    for pair in np.argwhere(linked):
        blocks[blocks == blocks[pair[0]]] = blocks[pair[1]]
    names, sizes = np.unique(blocks, return_counts=True)
    names, masks = names[sizes > 1], []
    for first in range(min(_MOST_BLOCKS, len(names))):
        mask, own = np.zeros_like(holes), names[first::_MOST_BLOCKS]
        for name in own:
            patterns = holes & (blocks == name)
            mask |= rng.choice(patterns[patterns.any(axis=1)], count)
        kept = np.where(rng.random(count) < _THINNED, rng.random(count), 1)
        mask &= rng.random(holes.shape) < kept[:, None]
        masks.append(([column for column in learned if blocks[column] in own], mask))
    # A complete column is learned for new rows, which may have any pattern.
    rates = (rng.random(count) ** 4 - holes.mean())[:, None]
    complete = [column for column in learned if not missing[column]]
    masks.append((complete, rng.random(holes.shape) < rates))
    return [(columns, mask) for columns, mask in masks if columns]
