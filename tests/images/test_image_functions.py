import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from scipy.stats import mannwhitneyu

from rfgrn import InputError, attacks
from rfgrn.data.image_transforms import shifted, warped
from rfgrn.nets import NETWORKS
from rfgrn.sweep.statistics import auroc, auroc_difference


def random_images(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def test_ssim_is_wangs_formula_with_scipys_filter():
    x = random_images(3, 3, 20, 31)
    y = (x + torch.tensor([0.0, 0.1, 0.8])[:, None, None, None] * random_images(3, 3, 20, 31, seed=1)).clamp(
        0, 1
    )

    def local(values):
        return gaussian_filter(values, 1.5, radius=5, axes=(2, 3))[..., 5:-5, 5:-5]

    a, b = x.double().numpy(), y.double().numpy()
    ma, mb = local(a), local(b)
    va, vb, cov = local(a * a) - ma**2, local(b * b) - mb**2, local(a * b) - ma * mb
    index = (2 * ma * mb + 1e-4) * (2 * cov + 9e-4) / ((ma**2 + mb**2 + 1e-4) * (va + vb + 9e-4))
    np.testing.assert_allclose(attacks.ssim(x, y), index.mean((1, 2, 3)), rtol=1e-9)


def test_ssim_of_small_flat_images_is_their_luminance_term():
    dark, light = torch.full((1, 1, 8, 9), 0.25), torch.full((1, 1, 8, 9), 0.75)
    assert attacks.ssim(dark, light).item() == pytest.approx((0.375 + 1e-4) / (0.625 + 1e-4))
    with pytest.raises(InputError, match="channels"):
        attacks.ssim(dark[0], light[0])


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


@pytest.mark.parametrize("name", [name for name, network in NETWORKS.items() if network.takes == "images"])
def test_image_networks_give_the_features_that_they_declare(name):
    for shape in ((1, 8, 8), (3, 19, 32)):
        assert NETWORKS[name].build(shape[0])(random_images(2, *shape)).shape == (
            2,
            NETWORKS[name].n_features,
        )


@pytest.mark.parametrize(("name", "weights"), [("all-conv", 1_369_738), ("surrogate", 1_341_226)])
def test_the_papers_networks_have_the_weights_that_their_layers_come_to(name, weights):
    network = NETWORKS[name]
    assert sum(p.numel() for p in network.build(3).parameters()) + 10 * (network.n_features + 1) == weights


def test_carlini_wagners_constant_is_the_originals():
    """At distance d from a boundary of slope s, |delta|² + c * margin is least at delta = min(c s / 2, d)."""
    model, x = torch.nn.Linear(4, 2, bias=False), torch.tensor([[3.0, 0, 0, 0]])
    model.weight.data = torch.tensor([[2.0, 0, 0, 0], [0, 0, 0, 0]])
    visited = []
    model.register_forward_pre_hook(lambda _, inputs: visited.append(inputs[0][0, 0].item()))
    for constant, delta in ((1, 1), (10, 3)):
        budget = attacks.Budget.eps(x, 10, norm="l2")
        attacks.carlini_wagner(model, x, [0], budget, steps=60, searches=1, constant=constant)
        assert 3 - visited[-1] == pytest.approx(delta, abs=0.05)


def test_auroc_is_the_mann_whitney_statistic_with_ties():
    known, unknown = np.random.default_rng(0).integers([[2], [0]], 8, (2, 90))
    assert auroc(known, unknown[:50]).value == pytest.approx(mannwhitneyu(known, unknown[:50])[0] / 4500)


def test_paired_auroc_intervals_cover_no_difference_95_times_in_100():
    rng, covered = np.random.default_rng(0), []
    for _ in range(1000):
        shared = rng.normal([[1], [0]], size=(2, 100))
        lead = auroc_difference(*(shared + 0.5 * rng.normal(size=(2, 2, 100))))
        covered.append(lead.low <= 0 <= lead.high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.02)
