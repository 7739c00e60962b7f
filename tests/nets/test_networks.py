import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rfgrn.data.transforms import profile
from rfgrn.nets import NETWORKS


def random_images(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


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


def frames(n=8, length=128):
    return torch.randn(n, 2, length, generator=torch.Generator().manual_seed(0))


def turned(x, angle):
    iq = torch.complex(*x.unbind(1)) * np.exp(1j * angle)
    return torch.stack([iq.real, iq.imag], 1)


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
