import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rfgrn.attacks import Budget, noise, psr_db
from rfgrn.errors import InputError


@given(st.floats(-50, 10), st.floats(-25, 25), st.sampled_from(["l2", "linf"]))
def test_a_full_step_has_the_stated_power_at_any_scale(frames, wanted_db, log_scale, norm):
    x = frames[0] * 10**log_scale
    delta = Budget.psr(x, wanted_db, norm=norm).draw(x, torch.Generator().manual_seed(0))
    ratio = np.square(delta.double().numpy()).sum((1, 2)) / np.square(x.double().numpy()).sum((1, 2))
    np.testing.assert_allclose(10 * np.log10(ratio), wanted_db, atol=1e-3)
    np.testing.assert_allclose(psr_db(x, x + delta), wanted_db, atol=1e-2)


def test_each_frame_may_have_its_own_psr(net, frames):
    x, y = frames
    wanted_db = np.linspace(-30, 0, len(x))
    np.testing.assert_allclose(psr_db(x, noise(net, x, y, Budget.psr(x, wanted_db))), wanted_db, atol=1e-3)


def test_pnr_is_measured_against_the_noise_alone():
    generator = torch.Generator().manual_seed(0)
    channel_noise = 0.5 * torch.randn(1, 2, 50_000, generator=generator)
    x = 1 + channel_noise
    budget = Budget.pnr(x, -20, snr_db=10 * np.log10(4))
    assert budget.radius.item() == pytest.approx(0.1 * channel_noise.norm().item(), rel=0.01)


def test_the_band_covers_the_signal_and_little_else():
    rng = np.random.default_rng(0)
    offset = np.abs(np.fft.fftfreq(128) - 0.2)
    signal = np.fft.ifft((offset < 0.08) * np.exp(2j * np.pi * rng.random((50, 128)))) * 28
    x = torch.tensor(np.stack([signal.real, signal.imag], 1) + 0.2 * rng.normal(size=(50, 2, 128)))
    band = Budget.psr(x, -20, in_band=True).band.numpy()
    assert band[:, offset < 0.08].mean() > 0.97
    assert band[:, offset > 0.14].mean() < 0.02


def test_a_frame_of_noise_is_not_held_to_an_accidental_band():
    x = torch.randn(200, 2, 128, generator=torch.Generator().manual_seed(0))
    assert Budget.psr(x, -20, in_band=True).band.all(1).double().mean() > 0.97


def test_holds_sees_each_kind_of_breach(frames):
    x, generator = frames[0], torch.Generator().manual_seed(0)
    budget = Budget.psr(x, -20)
    white = budget.draw(x, generator)
    assert budget.holds(x, x + white).all()
    assert not budget.holds(x, x + 1.001 * white).any()
    assert not budget.holds(x, x * torch.nan).any()
    assert not Budget.psr(x, -20, in_band=True).holds(x, x + white / 2).any()
    assert not Budget.eps(x, 5, bounds=(-1, 1)).holds(x, x + 2).any()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda x: Budget.psr(x.numpy(), -20), "torch.as_tensor"),
        (lambda x: Budget.psr(x.to(torch.complex64), -20), "float32"),
        (lambda x: Budget.psr(x[:0], -20), "one or more"),
        (lambda x: Budget.psr(x * torch.nan, -20), "x holds NaN"),
        (lambda x: Budget.psr(x, [-20, -10]), "one per example"),
        (lambda x: Budget.psr(x, -20, norm="l1"), "l2, linf"),
        (lambda x: Budget.psr(x, -20, norm="linf", in_band=True), "norm='l2'"),
        (lambda x: Budget.psr(x[:, :1], -20, in_band=True), "IQ frames"),
        (lambda x: Budget.pnr(x, 0, np.nan), "snr_db holds NaN"),
        (lambda x: Budget.eps(x, -1), "zero or more"),
        (lambda x: Budget.eps(x, 1, bounds=(1, 0)), "low below high"),
    ],
)
def test_bad_budgets_are_refused_with_a_cause(frames, make, cause):
    with pytest.raises(InputError, match=cause):
        make(frames[0])


def test_only_images_are_bounded_by_default():
    pixels = torch.rand(3, 1, 4, 4, generator=torch.Generator().manual_seed(0))
    assert Budget.eps(pixels, 0.1).bounds == (0, 1)
    assert Budget.eps(pixels[:, 0], 0.1).bounds is None
    assert Budget.eps(255 * pixels, 8, bounds=(0, 255)).bounds == (0, 255)
    with pytest.raises(InputError, match="other bounds"):
        Budget.eps(255 * pixels, 8)
