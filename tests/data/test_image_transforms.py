import pytest
import torch

from rfgrn.data.image_transforms import shifted, warped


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
