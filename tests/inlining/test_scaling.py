import numpy as np
import pytest

from compiler_opt.policy.scaling import Scaling


@pytest.mark.parametrize("kind", ["linear", "log", "quantile"])
def test_a_row_is_scaled_alike_however_many_come_with_it(kind):
    rows = np.random.default_rng(0).integers(-1000, 1000, (20_000, 3))
    scaling = Scaling.fit(kind, rows, 10)
    pieces = [scaling(piece) for piece in np.split(rows, 20)]
    np.testing.assert_array_equal(scaling(rows), np.concatenate(pieces))


@pytest.mark.parametrize(
    "counts", [(5000, 1, 0), (1, 5000, 0), (2500, 1, 2500), (5000, 5000, 1), (9, 1, 0)]
)
def test_a_rare_value_has_another_bucket_than_its_common_neighbours(counts):
    rows = np.repeat([0, 1, 2], counts)[:, None]
    scaling = Scaling.fit("quantile", rows)
    assert (np.diff(scaling(np.unique(rows)[:, None])[:, 0]) > 0).all()
    assert (np.diff(scaling.table) >= 0).all()
