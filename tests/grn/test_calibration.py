import numpy as np
import pytest
import torch
from scipy.stats import norm

from rfgrn import InputError
from rfgrn.grn.calibration import Temperature, most_likely_priors, prior_vector


def test_temperature_undoes_overconfidence_and_keeps_every_decision():
    rng = torch.Generator().manual_seed(0)
    truth = (2 * torch.randn(8000, 4, generator=rng)).log_softmax(1)
    temperature = Temperature(4)
    temperature.fit(3 * truth, torch.zeros(4), torch.multinomial(truth.exp(), 1, generator=rng)[:, 0])
    mended = temperature(3 * truth).softmax(1)
    assert (mended - truth.exp()).abs().mean() < 0.01
    assert (mended.argmax(1) == truth.argmax(1)).all()


def test_em_recovers_the_shares_of_overlapping_classes():
    rng, shares = np.random.default_rng(0), [0.7, 0.3, 0.0]
    x = rng.normal(1.5 * rng.choice(3, 20_000, p=shares))
    np.testing.assert_allclose(most_likely_priors(norm.logpdf(x[:, None], [0, 1.5, 3])), shares, atol=0.02)


def test_priors_take_any_spelling():
    np.testing.assert_allclose(
        prior_vector({"16qam": 3, "bpsk": 1}, ["BPSK", "QAM16", "QPSK"]), [0.25, 0.75, 0]
    )


@pytest.mark.parametrize(
    "priors", [[1], [1, -1], [0, 0], [1, np.nan], "flat", {"FM": 1}, {"bpsk": 1, "BPSK": 2}]
)
def test_impossible_priors_are_refused(priors):
    with pytest.raises(InputError, match="priors"):
        prior_vector(priors, ["BPSK", "QPSK"])
