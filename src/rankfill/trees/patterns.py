"""Making the rows that have a column like the rows that lack it.

If a column goes missing together with others, as a lab panel or a one-hot group does, its training
rows have predictors that its holes never have. So they are given the holes' patterns: whole, or
with the earlier columns back, as in the course of a joint draw. If its holes lie among certain
values of the others, the rows are weighted by their odds of a hole.
"""

import numpy as np

from rankfill.arrays import Array

_LINKED, _TIGHT = 0.4, 0.75
"""By how much one column's hole raises the chance of another's."""
_MOST_MASKS = 8
"""Each costs a pass over the table."""
_MOST_LOG_ODDS = 2.0


def training_masks(
    holes: Array, learned: list[int], rng: np.random.Generator
) -> list[tuple[list[int], Array]]:
    """Pairs: some of the `learned` columns, and the (rows, columns) cells to hide from them."""
    (count, width), missing = holes.shape, holes.sum(axis=0)
    both = holes.T.astype(np.float32) @ holes
    excess = both / np.maximum(missing, 1) - (missing[:, None] - both) / (count - missing)
    # Two standard errors are taken off, since a few holes may coincide by chance.
    excess -= 1 / np.sqrt(np.maximum(missing, 1)) + np.eye(width)
    blocks = np.arange(width)
    for one, other in np.argwhere(excess > _LINKED):
        blocks[blocks == blocks[one]] = blocks[other]
    linked = [column for column in learned if (blocks == blocks[column]).sum() > 1]
    linked.sort(key=lambda column: blocks[column])
    wanted = len(linked) if excess.max() > _TIGHT else len(np.unique(blocks[linked]))

    masks = []
    for run in np.array_split(linked, min(wanted, _MOST_MASKS)) if linked else ():
        mask = np.zeros_like(holes)
        for name in np.unique(blocks[run]):
            own, patterns = run[blocks[run] == name], holes & (blocks == name)
            firsts = rng.choice(own, count) * (rng.random(count) < 0.4)
            drawn = rng.choice(patterns[holes[:, own].any(axis=1)], count)
            mask |= drawn & (np.arange(width) >= firsts[:, None])
        # Other orders of drawing, and new rows, bring other patterns.
        mask &= rng.random(holes.shape) < 5 * rng.random((count, 1))
        masks.append((run.tolist(), mask))
    # A complete column is learned for new rows, which may have any pattern.
    if complete := [column for column in learned if not missing[column]]:
        masks.append(
            (complete, rng.random(holes.shape) < rng.random((count, 1)) ** 4 - holes.mean())
        )
    if rest := sorted(set(learned) - {*linked, *complete}):
        masks.append((rest, np.zeros_like(holes)))
    return masks


def odds_of_holes(others: Array, holes: Array) -> Array:
    """(rows,) up to a factor, from (rows, entries) standardised `others`.

    One scoring step of a logistic regression from zero, with James–Stein shrinkage.
    """
    others = others.clip(-3, 3)
    others -= others.mean(axis=0)
    scores = others.T @ holes.astype(np.float32)
    information = (others.T @ others + np.eye(len(scores))) * (holes.var() + 1e-9)
    slopes = np.linalg.solve(information, scores)
    slopes *= max(1 - 1.5 * len(scores) / (slopes @ scores + 1e-9), 0)
    return np.asarray(np.exp((others @ slopes).clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)))
