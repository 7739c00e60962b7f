import numpy as np
import pytest
import torch
from scipy.signal import periodogram

from rfgrn.data.transforms import VECTORS, profile, shifted, unit_power, unit_range, warped


def test_vectors_match_their_definitions(frames):
    x = frames(4, 33).astype(float)
    iq = x[:, 0] + 1j * x[:, 1]
    iq /= np.sqrt(np.mean(np.abs(iq) ** 2, axis=1, keepdims=True))
    flat = x.reshape(4, -1)
    density = periodogram(iq, detrend=False, return_onesided=False)[1]
    expected = {
        "iq": np.hstack([iq.real, iq.imag]),
        "amplitude-phase": np.hstack([np.abs(iq), np.angle(iq) / np.pi]),
        "spectrum": 10 * np.log10(np.fft.fftshift(density, axes=1)),
        "unit-range": (flat - flat.min(axis=1, keepdims=True)) / np.ptp(flat, axis=1, keepdims=True),
    }
    for name, transform in VECTORS.items():
        np.testing.assert_allclose(transform(torch.from_numpy(x)), expected[name], atol=1e-7)


def test_given_bounds_become_zero_and_one():
    assert unit_range(torch.tensor([[[-2.0, 0.0], [6.0, 10.0]]]), (-2, 6)).tolist() == [[[0, 0.25], [1, 1.5]]]


@pytest.mark.parametrize("name", VECTORS)
@pytest.mark.parametrize("gain", [1e-30, 1e-8, 1e20, 1e30])
def test_gain_changes_no_vector_and_only_scales_its_gradient(frames, name, gain):
    x = torch.from_numpy(frames(4, 16))
    results = []
    for scale in (1, gain):
        scaled = (x * scale).requires_grad_()
        vectors = VECTORS[name](scaled)
        results.append((vectors, torch.autograd.grad(vectors[:, ::3].sum(), scaled)[0] * scale))
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", VECTORS)
def test_gradients_match_finite_differences(frames, name):
    assert torch.autograd.gradcheck(VECTORS[name], torch.from_numpy(frames(2, 6)).double().requires_grad_())


@pytest.mark.parametrize("name", VECTORS)
def test_silence_and_constants_give_finite_values_and_gradients(frames, name):
    x = torch.from_numpy(frames(3, 16))
    x[0], x[1], x[2, :, :8] = 0, 1, 0
    vectors = VECTORS[name](x.requires_grad_())
    assert vectors.isfinite().all()
    assert torch.autograd.grad(vectors.sum(), x)[0].isfinite().all()
    assert not unit_power(x)[0].any()


def test_the_profile_of_a_tone_peaks_at_its_frequency():
    phase = 2 * torch.pi * 5 / 32 * torch.arange(256)
    assert profile(torch.stack([phase.cos(), phase.sin()])[None])[0, :32].argmax() == 5


def test_a_shift_moves_whole_pixels_by_up_to_an_eighth_and_mirrors_half():
    dot = torch.zeros(3000, 1, 16, 32)
    dot[:, :, 7, 10] = 1
    moved = shifted(dot, torch.Generator().manual_seed(0)).nonzero()
    assert len(moved) == 3000 and set(moved[:, 2].tolist()) == set(range(5, 10))
    assert set(moved[:, 3].tolist()) == {*range(6, 15), *range(17, 26)}


def test_the_papers_warp_keeps_to_its_ranges():
    """On ramps the result shows where each pixel was read from."""
    ramp = (torch.arange(32) + 0.5) / 32
    images = torch.stack([ramp.expand(32, 32), ramp[:, None].expand(32, 32)]).expand(2000, 2, 32, 32)
    centre = warped(images, torch.Generator().manual_seed(0))[:, :, 15:17, 15:17]
    across = 32 * (centre[:, :, 0, 1] - centre[:, :, 0, 0])
    assert (centre.mean((2, 3)) - 0.5).abs().max() == pytest.approx(0.2, abs=0.002)
    assert across.norm(dim=1).aminmax() == pytest.approx((0.8, 1.2), abs=0.005)
    assert (across[:, 1] / across[:, 0]).atan().rad2deg().abs().max() == pytest.approx(10, abs=0.05)
    assert (across[:, 0] < 0).float().mean() == pytest.approx(0.5, abs=0.04)
