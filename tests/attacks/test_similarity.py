import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from rfgrn import InputError, attacks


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
