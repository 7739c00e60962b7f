import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from rfgrn.grn.training.soft_labels import soft_labels


@given(st.integers(0, 1000), st.floats(0, 1), st.sampled_from([0.1, 1, 1000]))
def test_soft_labels_sum_to_one_and_put_the_true_class_first(seed, share, sharpness):
    rng = np.random.default_rng(seed)
    y = torch.tensor(rng.integers(5, size=30))
    labels = soft_labels(torch.tensor(sharpness * rng.normal(size=(30, 5))), y, share=share)
    first, second = labels.topk(2).values.T
    np.testing.assert_allclose(labels.sum(1), 1)
    assert (labels.argmax(1) == y).all() and (first >= 2 * second - 1e-12).all()


def test_the_papers_soft_label_is_the_posterior_with_the_true_class_raised_if_need_be():
    posterior = torch.tensor([[0.7, 0.2, 0.1]] * 2)
    labels = soft_labels(posterior.log() + 5, torch.tensor([0, 1]), share=1)
    np.testing.assert_allclose(labels, [[0.7, 0.2, 0.1], np.array([0.7, 1.4, 0.1]) / 2.2], rtol=1e-5)
