import numpy as np
import pytest

from compiler_opt.policy.scaling import Scaling


@pytest.mark.parametrize("kind", ["linear", "log", "quantile"])
def test_a_row_is_scaled_alike_however_many_come_with_it(kind):
    rows = np.random.default_rng(0).integers(-1000, 1000, (20_000, 3))
    scaling = Scaling.fit(kind, rows, 10)
    pieces = [scaling(piece) for piece in np.split(rows, 20)]
    np.testing.assert_array_equal(scaling(rows), np.concatenate(pieces))
