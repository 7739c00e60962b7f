"""Whole networks, as each exporter writes them, against the gradients of the original."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import rfgrn
from rfgrn.rivals.rival import load_onnx

pytestmark = pytest.mark.filterwarnings("ignore")  # the exporters' own
KERAS = Path(__file__).parent / "keras"


class Residual(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, x):
        return (x + self.layers(x)).relu()


class Recurrent(nn.Module):
    def __init__(self, kind, width, **options):
        super().__init__()
        self.front = nn.Sequential(nn.Conv1d(2, width, 8, padding="same"), nn.SELU(), nn.MaxPool1d(2))
        self.layers = kind(width, width, num_layers=2, batch_first=True, **options)
        self.head = nn.Linear(width * (1 + self.layers.bidirectional), 5)

    def forward(self, x):
        return self.head(self.layers(self.front(x).transpose(1, 2))[0][:, -1])


class Transformer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.embed, self.token = nn.Conv1d(2, width, 4, 4), nn.Parameter(torch.randn(1, 1, width))
        self.layer = nn.TransformerEncoderLayer(width, 2, 2 * width, activation="gelu", batch_first=True)
        self.head = nn.Linear(width, 5)

    def forward(self, x):
        tokens = torch.cat([self.token.expand(x.shape[0], -1, -1), self.embed(x).transpose(1, 2)], 1)
        return self.head(self.layer(tokens)[:, 0])


NETWORKS = {
    "vtcnn2": lambda: nn.Sequential(
        nn.Unflatten(1, (1, 2)), nn.ZeroPad2d((2, 2, 0, 0)), nn.Conv2d(1, 8, (1, 3)), nn.ReLU(), nn.Dropout(),
        nn.Conv2d(8, 4, (2, 3), padding=(0, 2)), nn.ReLU(), nn.Flatten(), nn.Linear(144, 5), nn.LogSoftmax(1),
    ),
    "resnet": lambda: nn.Sequential(
        nn.Unflatten(2, (4, 8)), nn.Conv2d(2, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(),
        nn.MaxPool2d(3, 2, 1), Residual(nn.BatchNorm2d(8), nn.SiLU(), nn.Conv2d(8, 8, 3, padding=1)),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5),
    ),
    "lstm": lambda: Recurrent(nn.LSTM, 8),
    "gru": lambda: Recurrent(nn.GRU, 8, bidirectional=True),
    "transformer": lambda: Transformer(8),
}  # fmt: skip


def scores_and_gradient(module, x):
    x = x.clone().requires_grad_()
    scores = module(x)
    return scores.detach(), torch.autograd.grad(scores[:, 0].sum(), x)[0]


def network(name):
    torch.manual_seed(0)
    return NETWORKS[name]().eval()


def assert_same(module, original):
    assert module.without_gradients is None
    for count in (1, 7):
        x = torch.randn(count, 2, 32)
        torch.testing.assert_close(scores_and_gradient(module, x), scores_and_gradient(original, x))


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(("batch", "opset"), [(None, 14), (1, 17), (3, 20)])
def test_any_batch_gets_the_originals_gradients_whatever_batch_was_exported(tmp_path, name, batch, opset):
    original, path, free = network(name), tmp_path / "m.onnx", None if batch else {"x": {0: "batch"}}
    x = torch.randn(batch or 2, 2, 32)
    torch.onnx.export(
        original, (x,), path, dynamo=False, opset_version=opset, input_names=["x"], dynamic_axes=free
    )
    module = pickle.loads(pickle.dumps(load_onnx(path)))
    assert (module.input_shape, module.classes) == ((2, 32), None)
    assert_same(module, original)


def test_the_default_exporter_and_its_second_file_are_read(tmp_path):
    original, path = network("transformer"), tmp_path / "m.onnx"
    torch.onnx.export(original, (torch.randn(1, 2, 32),), path, external_data=True, verbose=False)
    assert (tmp_path / "m.onnx.data").stat().st_size
    assert_same(load_onnx(path), original)


@pytest.mark.parametrize("path", sorted(KERAS.glob("*.onnx")), ids=lambda path: path.stem)
def test_keras_networks_get_tensorflows_gradients(path):
    stored = np.load(KERAS / "gradients.npz")
    _, gradient = scores_and_gradient(load_onnx(path), torch.from_numpy(stored["frames"]))
    np.testing.assert_allclose(gradient, stored[path.stem], atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_other_float_types_take_and_give_float32(tmp_path, dtype):
    original, path = nn.Sequential(nn.Flatten(), nn.Linear(64, 5), nn.Tanh()).to(dtype), tmp_path / "m.onnx"
    torch.onnx.export(original, (torch.zeros(1, 2, 32, dtype=dtype),), path, dynamo=False)
    assert_same(load_onnx(path), original.float())


def test_our_own_export_comes_back_with_its_classes_and_gradients(grn, draw, tmp_path):
    rfgrn.export_onnx(grn, tmp_path / "m.onnx")
    module, x = load_onnx(tmp_path / "m.onnx"), torch.from_numpy(draw(3, frames=2).x[:])
    assert module.classes == grn.classes_.tolist()
    found, expected = (scores_and_gradient(each, x) for each in (module, grn.model_.classifier))
    torch.testing.assert_close(found[0], expected[0], atol=1e-2, rtol=1e-3)
    assert (found[1] - expected[1]).norm() < 1e-3 * expected[1].norm()
