import numpy as np
import pytest
import torch

from rfgrn.data.transforms import centred, image_profile, profile
from rfgrn.export.operators import Graph
from rfgrn.export.tracing import Real
from rfgrn.grn.head import ClassDensities
from rfgrn.mixture.density import Mixture
from rfgrn.nets import NETWORKS


@pytest.fixture
def agrees(load):
    """Whether ONNX Runtime computes `function` as torch does, on another batch size than the traced one."""

    @torch.inference_mode()
    def agrees(function, x, tolerance=1e-4):
        graph = Graph()
        result = function(Real(graph, graph.input("x", x.shape[1:]), x[:2]))
        graph.output("y", result.value, np.dtype("float32"), result.shape[1:])
        [found], expected = load(graph.serialised({}))(x.numpy()), function(x).numpy()
        return (
            found.shape == expected.shape and abs(found - expected).max() <= tolerance * abs(expected).max()
        )

    return agrees


def noise(*shape):
    return torch.randn(3, *shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    "name", [name for name in NETWORKS if name != "receiver"]
)  # the shipped model has it
def test_every_network_gives_its_features(agrees, name):
    torch.manual_seed(0)
    if NETWORKS[name].takes == "frames":
        assert agrees(NETWORKS[name].build(45).eval(), noise(2, 45))
    else:
        network = NETWORKS[name].build(3).eval()
        assert agrees(lambda images: network(centred(images)), noise(3, 19, 28))


@pytest.mark.parametrize(
    ("function", "shape"), [(profile, (2, 77)), (image_profile, (1, 14, 9)), (image_profile, (3, 8, 8))]
)
def test_profiles_are_the_same(agrees, function, shape):
    assert agrees(function, noise(*shape))


@pytest.mark.parametrize("size", [7, 32, 1280, 8192])
@pytest.mark.parametrize("transform", [torch.fft.fft, torch.fft.ifft])
def test_ffts_of_any_size_keep_five_digits(agrees, transform, size):
    assert agrees(lambda x: torch.view_as_real(transform(torch.view_as_complex(x))), noise(size, 2), 1e-5)


def test_a_complex_covariance_is_inverted(agrees):
    def inverse(x):
        taps = torch.view_as_complex(x)
        return torch.view_as_real(torch.linalg.inv(taps @ taps.mH))

    assert agrees(inverse, noise(7, 20, 2))


def test_angles_are_right_on_the_axes(agrees):
    sides = torch.tensor([-2.0, -0.0, 0.0, 3.0])
    points = torch.cartesian_prod(sides, sides[[0, 2, 3]])
    assert agrees(lambda x: torch.atan2(*x.unbind(1)), points)


def test_sharp_densities_keep_their_double_precision(agrees):
    def mixture(count):
        means = np.arange(count)[:, None] * np.full(4, 50.0)
        return Mixture(np.full(count, 1 / count), means, np.zeros((count, 4, 1)), np.full(count, 1e-4))

    assert agrees(ClassDensities([mixture(3), mixture(2)]), 50 + 0.01 * noise(4))


def test_a_branch_on_the_data_is_refused(agrees):
    with pytest.raises(NotImplementedError, match="no translation"):
        agrees(lambda x: x if x[0, 0] > 0 else -x, noise(2))
