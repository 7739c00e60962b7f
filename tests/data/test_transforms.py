import numpy as np
import pytest
import torch
from scipy.signal import periodogram

from rfgrn.data.transforms import VECTORS, profile, unit_power, unit_range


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
