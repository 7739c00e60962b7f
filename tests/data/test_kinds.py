import copy
import pickle

import numpy as np
import pytest

from rfgrn.data.dataset import Dataset
from rfgrn.data.kinds import FRAMES, IMAGES, TUNED


@pytest.mark.parametrize(
    ("shape", "tuned", "kind"), [((2, 32), False, FRAMES), ((2, 32), True, TUNED), ((1, 8, 8), False, IMAGES)]
)
def test_a_data_set_has_one_of_three_kinds_which_copies_keep(shape, tuned, kind):
    assert Dataset(np.ones((1, *shape)), np.zeros(1, int), ("a",), tuned=tuned).kind is kind
    assert copy.deepcopy(kind) is pickle.loads(pickle.dumps(kind)) is kind
