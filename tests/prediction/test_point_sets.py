"""Sets of points are made as they are asked for, and the order must not matter."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nlmeval.prediction.points import PointSets


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_a_set_is_the_same_whichever_others_were_made(dimensions):
    together = PointSets(dimensions, (4, 8), 1, 6).including(np.arange(6))
    apart = PointSets(dimensions, (4, 8), 1, 6)
    for asked in ([4, 4], [5, 0, 4], [1, 2, 3]):
        assert_array_equal(apart.including(np.array(asked))[asked], together[asked])
    assert len(np.unique(together[:, 0, 0])) == 6
