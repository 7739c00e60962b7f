import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm

from rfgrn import InputError
from rfgrn.data.transforms import profile
from rfgrn.grn.calibration import Temperature, most_likely_priors, prior_vector
from rfgrn.grn.densities import mean_variance
from rfgrn.grn.head import ClassDensities
from rfgrn.grn.inputs import windows
from rfgrn.grn.training.augmentation import augment
from rfgrn.grn.training.optimiser import Optimiser, orthogonalised
from rfgrn.grn.training.soft_labels import soft_labels
from rfgrn.mixture.density import Mixture
from rfgrn.nets import NETWORKS


def random_mixture(rng, components, rank, noise):
    weights, means = rng.dirichlet(np.ones(components)), rng.normal(size=(components, 5))
    return Mixture(weights, means, rng.normal(size=(components, 5, rank)), np.full(components, noise))


def dense_log_density(mixture, x):
    parts = zip(mixture.weights, mixture.means, mixture.loadings, mixture.noise_variances, strict=True)
    return logsumexp(
        [np.log(w) + multivariate_normal(m, f @ f.T + v * np.eye(5)).logpdf(x) for w, m, f, v in parts], 0
    )


def frames(n=8, length=128):
    return torch.randn(n, 2, length, generator=torch.Generator().manual_seed(0))


def turned(x, angle):
    iq = torch.complex(*x.unbind(1)) * np.exp(1j * angle)
    return torch.stack([iq.real, iq.imag], 1)


@pytest.mark.parametrize("noise", [0.5, 1e-6])
def test_head_matches_dense_gaussians_whatever_each_class_has(noise):
    rng = np.random.default_rng(0)
    mixtures = [random_mixture(rng, components, rank, noise) for components, rank in [(3, 2), (1, 0), (2, 4)]]
    x = (rng.normal(size=(20, 4)) @ mixtures[2].loadings[0].T + mixtures[2].means[0]).astype(np.float32)
    expected = np.stack([dense_log_density(mixture, x) for mixture in mixtures], 1)
    np.testing.assert_allclose(ClassDensities(mixtures)(torch.tensor(x)), expected, rtol=1e-5, atol=1e-3)


def test_mean_variance_matches_samples():
    rng = np.random.default_rng(0)
    mixtures = [random_mixture(rng, 1, 2, 0.3) for _ in range(3)]
    samples = [
        rng.multivariate_normal(m.means[0], m.loadings[0] @ m.loadings[0].T + 0.3 * np.eye(5), 20_000)
        for m in mixtures
    ]
    assert mean_variance(mixtures) == pytest.approx(np.concatenate(samples).var(0).mean(), rel=0.02)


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


@given(st.integers(1, 300), st.integers(1, 100))
def test_windows_cover_every_sample_and_run_in_order(available, length):
    cut = windows(torch.arange(available).expand(1, 2, -1), length)
    assert cut.shape == (1, -(-available // length), 2, length)
    assert len(cut.unique()) == available
    assert ((cut.diff() - 1) % available == 0).all()


def test_augmenting_changes_frames_but_not_their_spectra():
    x = frames()
    changed = augment(x, torch.Generator().manual_seed(0))
    before, after = (np.abs(np.fft.fft(v[:, 0].numpy() + 1j * v[:, 1].numpy())) for v in (x, changed))
    np.testing.assert_allclose(after, before, atol=1e-4)
    assert not torch.allclose(changed, x, atol=0.1)


@pytest.mark.parametrize("shape", [(20, 50), (50, 20)])
def test_orthogonalising_approaches_the_polar_factor(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    u, _, vt = np.linalg.svd(matrix.numpy(), full_matrices=False)
    np.testing.assert_allclose(u.T @ orthogonalised(matrix).numpy() @ vt.T, np.eye(20), atol=0.35)


@pytest.mark.parametrize("name", [name for name, network in NETWORKS.items() if network.takes == "frames"])
@pytest.mark.parametrize("length", [32, 101])
def test_networks_give_the_features_that_they_declare(name, length):
    assert NETWORKS[name].build(length)(frames(3, length)).shape == (3, NETWORKS[name].n_features)


@given(st.floats(-4, 4))
def test_the_phasor_network_and_the_profile_ignore_the_carrier_phase(angle):
    for function in (NETWORKS["phasor"].build(128), profile):
        torch.testing.assert_close(
            function(turned(frames(), angle)), function(frames()), atol=1e-4, rtol=1e-4
        )


def test_the_profile_of_a_tone_peaks_at_its_frequency():
    phase = 2 * torch.pi * 5 / 32 * torch.arange(256)
    assert profile(torch.stack([phase.cos(), phase.sin()])[None])[0, :32].argmax() == 5


def test_adam_takes_the_steps_of_torchs_own():
    ours, x = torch.nn.Linear(5, 3), torch.linspace(-1, 2, 20).reshape(4, 5)
    theirs = copy.deepcopy(ours)
    optimiser = Optimiser("adam", ours, torch.nn.Identity())
    reference = torch.optim.Adam(theirs.parameters(), lr=0.1, betas=(0.9, 0.99))
    for _ in range(5):
        for layer in (ours, theirs):
            layer.zero_grad()
            layer(x).square().sum().backward()
        optimiser.step(0.1)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
