import pytest
import torch
from torch.nn import functional as F

from rfgrn.grn.open_set import ExpectedDensity


def frames(seed, count):
    """Features that hold the conditions, and a density that is a known function of those."""
    generator = torch.Generator().manual_seed(seed)
    snr_db, log_length, kind, error = torch.rand(4, count, generator=generator)
    snr_db, lengths, y = 32 * snr_db, (5 + 3 * log_length).exp(), (2 * kind).long()
    noise = torch.randn(count, 8, generator=generator)
    prepared = torch.column_stack([snr_db + noise[:, 0], noise[:, 0], lengths.log(), noise[:, 1:]])
    level = (1 + y) * snr_db - 0.02 * snr_db**2 + 6 * lengths.log()
    return prepared, F.one_hot(y).float(), level + error, snr_db, lengths


def test_the_expected_density_leaves_only_what_snr_and_length_do_not_explain():
    expected = ExpectedDensity(10, 2)
    expected.fit(*frames(0, 20_000))
    prepared, posterior, log_density, *_ = frames(1, 2000)
    assert log_density.std() > 10
    assert (log_density - expected(prepared, posterior)).std().item() == pytest.approx(12**-0.5, abs=0.15)
