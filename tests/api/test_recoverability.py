import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from low_rank import sample
from scipy import sparse
from scipy.linalg import block_diag
from scipy.sparse.csgraph import connected_components

import rankfill as rf
from rankfill.data.observations import Observations
from rankfill.data.structure import find_blocks


@pytest.mark.parametrize(("share", "noise"), [(0.4, 0.0), (0.5, 0.5), (1, 0.3)])
def test_rank_and_freedom_of_a_recoverable_matrix(share, noise):
    data, _ = sample((70, 90), 4, share, noise)
    found = rf.recoverability(data)
    assert (found.rank, found.degrees_of_freedom, found.obstacles) == (4, 4 * 156, ())
    assert found.oversampling == np.isfinite(data).sum() / 624
    assert "unknown" in str(found)


def test_coherences_and_bounds_follow_their_definitions():
    data, truth = sample((50, 80), 3, 0.6)
    u, _, vt = np.linalg.svd(truth)
    u, v = u[:, :3], vt[:3].T
    plain = max(len(w) / 3 * (w**2).sum(axis=1).max() for w in (u, v))
    joint = np.sqrt(50 * 80 / 3) * np.abs(u @ v.T).max()
    spread = (len(w) / 3**0.5 * np.abs(w @ w.T - 3 / len(w) * np.eye(len(w))).max() for w in (u, v))
    strong = max(joint, *spread)
    found = rf.recoverability(data, rank=3)
    assert (found.coherence, found.joint_coherence) == pytest.approx((plain, joint), rel=0.01)
    assert found.strong_coherence == pytest.approx(strong, rel=0.01)
    assert found.candes_recht == pytest.approx(plain * 80**1.2 * 3 * np.log(80), rel=0.01)
    assert found.candes_tao == pytest.approx(strong**4 * 80 * 9 * np.log(80) ** 2, rel=0.04)


def test_too_few_cells_are_an_obstacle_whether_or_not_the_rank_is_known():
    data, _ = sample((100, 100), 20, 0.2)
    assert "degrees of freedom" in rf.recoverability(data, rank=20).obstacles[0]
    assert "cannot be predicted" in rf.recoverability(data).obstacles[0]


def test_thin_lines_and_blocks_are_named():
    data = block_diag(sample((10, 6), 2, 1)[0], sample((8, 5), 2, 1)[0])
    data[data == 0] = data[2, 1:] = data[:, 10] = np.nan
    found = rf.recoverability(pd.DataFrame(data, columns=list("abcdefghijk")), rank=2)
    assert (found.blocks, list(found.thin_rows), list(found.thin_columns)) == (2, [2], ["k"])
    assert list(found.column_blocks) == [0] * 6 + [1] * 4 + [-1]
    assert "2 disconnected blocks" in str(found) and "'k'" in str(found)


@pytest.mark.parametrize("data", [np.zeros((4, 3)), [[1.0]], [[1, np.nan, 2]]])
def test_degenerate_data(data):
    assert "observed" in str(rf.recoverability(data))


@pytest.mark.parametrize("rank", [0, 1.5, 4])
def test_an_impossible_rank_is_refused(rank):
    with pytest.raises(rf.InputError, match="rank"):
        rf.recoverability(np.ones((3, 5)), rank)


@given(st.integers(1, 25), st.integers(1, 25), st.floats(0.02, 0.4), st.integers(0, 2**16))
def test_blocks_match_scipy(height, width, share, seed):
    data, _ = sample((height, width), 1, share, seed=seed)
    data[0, 0] = 1
    seen = sparse.csr_array(~np.isnan(data))
    _, expected = connected_components(sparse.block_array([[None, seen], [seen.T, None]]))
    blocks = find_blocks(Observations.from_dense(data))
    labels = np.concatenate([blocks.of_row, blocks.of_column])
    labels, expected = labels[labels >= 0], expected[labels >= 0]
    np.testing.assert_array_equal(labels[:, None] == labels, expected[:, None] == expected)
    assert blocks.count == len(set(expected))
