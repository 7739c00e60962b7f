"""Graphs written by hand: odd ones, bad ones and hostile ones."""

import os
import pickle
import sys

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper, parser

from rfgrn.errors import InputError
from rfgrn.rivals import onnx_file
from rfgrn.rivals.operators import OPERATORS
from rfgrn.rivals.rival import load_onnx

X = torch.linspace(-2, 3, 20).view(5, 4)
USUAL = "(float[n, 4] x) => (float[n, 4] y)"
SCALED = "w = Constant<value = float[4] {1, 2, 3, 4}>()  y = Mul(x, w)"


@pytest.fixture
def write(tmp_path):
    def write(nodes, signature=USUAL, opset=18, change=lambda model: None, **metadata):
        model = parser.parse_model(
            f'<ir_version: 9, opset_import: ["": {opset}]> g {signature} {{ {nodes} }}'
        )
        onnx.helper.set_model_props(model, metadata)
        change(model)
        path = tmp_path / "folder" / "m.onnx"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(model.SerializeToString())
        return path

    return write


def refusal(path):
    with pytest.raises(InputError) as caught:
        load_onnx(path)
    message = str(caught.value)
    assert message.startswith(f"{path}: ") and "; " in message and message.isprintable()
    return message


def test_a_saturated_softmax_keeps_its_gradient(write):
    module, x = load_onnx(write("p = Softmax(x)  y = Identity(p)")), (1e3 * X).requires_grad_()
    module(x)[:, 0].sum().backward()
    torch.testing.assert_close(x.grad, torch.tensor([1.0, 0, 0, -1]).expand(5, 4))


def test_softmax_before_opset_13_spans_the_later_axes(write):
    path = write("p = Softmax(x)  y = Flatten(p)", "(float[n, 2, 2] x) => (float[n, 4] y)", opset=11)
    module = load_onnx(path)
    assert module.without_gradients is None
    torch.testing.assert_close(module(X.view(5, 2, 2)), X.softmax(1))


@pytest.mark.parametrize(
    ("outputs", "nodes"),
    [
        ("float[n, 4] a, float[n, 4] b", "a = Tanh(x)  t = Atan(a)  b = Neg(t)"),
        (
            "float[n, 4] prob, float[n, 4] Logits",
            "a = Tanh(x)  t = Atan(a)  Logits = Neg(t)  prob = Exp(Logits)",
        ),
        ("int64[n, 1] k, float[n, 4] b", "a = Tanh(x)  t = Atan(a)  b = Neg(t)  k = ArgMax<axis = 1>(b)"),
    ],
)
def test_the_scores_are_told_from_other_outputs(write, outputs, nodes):
    torch.testing.assert_close(
        load_onnx(write(nodes, f"(float[n, 4] x) => ({outputs})"))(X), -X.tanh().atan()
    )


def test_dropout_that_was_exported_in_training_mode_is_switched_off(write):
    switches = "r = Constant<value = float {0.5}>()  t = Constant<value = bool {1}>()"
    module = load_onnx(write(f"{switches}  d = Dropout(x, r, t)  y = Neg(d)"))
    assert module.without_gradients is None and module(X).equal(-X)


def test_free_axes_stay_free(write):
    module = load_onnx(write("y = GlobalMaxPool(x)", "(float[n, 4, t] x) => (float[n, 4, 1] y)"))
    assert module.input_shape == (4, None)
    torch.testing.assert_close(module(torch.stack([X, X - 1], 2)), X)


def test_a_batch_that_only_looks_free_is_run_one_by_one(write):
    module = load_onnx(write("s = Constant<value_ints = [1, 4]>()  y = Reshape(x, s)"))
    assert module.without_gradients is None and module(X).equal(X)


@pytest.mark.parametrize(
    "metadata",
    [
        {"classes": '["a", "ä b", "c", "d"]'},
        {"Labels": "a, ä b,c,d"},
        {"id2label": '{"1": "ä b", "0": "a", "2": "c", "3": "d"}'},
        {"names": "{0: 'a', 1: 'ä b', 2: 'c', 3: 'd'}"},
        {"class_names": "['a', 'ä b', 'c', 'd']"},
    ],
)
def test_class_names_are_read_as_they_are_usually_written(write, metadata):
    assert load_onnx(write(SCALED, **metadata)).classes == ["a", "ä b", "c", "d"]


@pytest.mark.parametrize("batch", ["n", 2])
@pytest.mark.parametrize(
    ("node", "reason", "expected"),
    [
        ("Asinh", "'Asinh' is not translated", X.asinh()),
        ("Round", "is zero", X.round()),
        ("Sin", "other", X.sin()),
    ],
)
def test_a_graph_without_true_gradients_runs_forward_only(write, monkeypatch, batch, node, reason, expected):
    monkeypatch.setitem(OPERATORS, "Sin", torch.tanh)
    module = load_onnx(write(f"y = {node}(x)", f"(float[{batch}, 4] x) => (float[{batch}, 4] y)"))
    assert reason in module.without_gradients
    torch.testing.assert_close(pickle.loads(pickle.dumps(module))(X), expected)


def test_loading_in_inference_mode_still_gives_gradients(write):
    with torch.inference_mode():
        module = load_onnx(write(SCALED))
    assert module(X.clone().requires_grad_()).requires_grad


def test_constants_are_computed_once_and_move_with_the_module(write):
    module = load_onnx(
        write("v = Constant<value_floats = [1.0, 2.0, 3.0, 4.0]>()  w = Exp(v)  y = Mul(x, w)")
    )
    assert len(module.graph.steps) == 1
    assert module.to("meta")(X.to("meta")).shape == (5, 4)


@pytest.mark.parametrize(
    ("nodes", "signature", "cause"),
    [
        ("y = Add(x, z)", "(float[n, 4] x, float[n, 4] z) => (float[n, 4] y)", "takes 2 inputs"),
        ("y = Cast<to = 1>(x)", "(uint8[n, 4] x) => (float[n, 4] y)", "floating-point"),
        ("y = ArgMax<axis = 1>(x)", "(float[n, 4] x) => (int64[n, 1] y)", "no class scores"),
        ("y = Neg(x)", "(float[n, 2, 4] x) => (float[n, 2, 4] y)", "not a classifier"),
        ("y = Neg(x)", "(float[n, 1] x) => (float[n, 1] y)", "not a classifier"),
        ("y = Neg(x)", "(float[n, 99999, 99999] x) => (float[n, 4] y)", "values at once"),
        ("y = Neg(x)  z = Abs(x)", "(float[n, 4] x) => (float[n, 4] y, float[n, 4] z)", "name the right one"),
        ("y = their.Plugin(x)", USUAL, "cannot run it"),
        ("z = Sub(x, x)  y = Div(z, z)", USUAL, "no finite scores"),
        ("m = ReduceMax(x)  y = Sub(x, m)", USUAL, "rest of the batch"),
        ("r = RandomNormalLike(x)  y = Add(x, r)", USUAL, "chance"),
        (
            "s = Constant<value_ints = [50000, 50000]>()  c = ConstantOfShape(s)"
            "  m = ReduceMax(c)  y = Add(x, m)",
            USUAL,
            "GiB",
        ),
    ],
)
def test_what_is_no_usable_classifier_is_refused_in_one_line(write, nodes, signature, cause):
    assert cause in refusal(write(nodes, signature))


def test_an_endless_loop_is_stopped(write, monkeypatch):
    monkeypatch.setattr(onnx_file, "MOST_TRIAL_SECONDS", 0.1)
    body = "b (int64 i, bool c, float[n, 4] a) => (bool d, float[n, 4] e) { d = Identity(c)  e = Neg(a) }"
    assert "trial batch" in refusal(
        write(f't = Constant<value = bool {{1}}>()  y = Loop<body = {body}>("", t, x)')
    )


def test_files_that_are_missing_too_large_or_mislabelled_are_refused(write, tmp_path, monkeypatch):
    assert "no such file" in refusal(tmp_path / "none.onnx")
    assert "names 2 classes" in refusal(write(SCALED, classes="a,b"))
    os.truncate(path := write(SCALED), onnx_file.MOST_BYTES + 1)
    assert "over 2 GB" in refusal(path)
    monkeypatch.setattr(onnx_file, "MOST_NODES", 1)
    assert "nodes" in refusal(write(SCALED))


def test_a_damaged_file_loads_or_is_refused(write):
    path, random, refused = write(SCALED, classes="a,b,c,d"), np.random.default_rng(0), 0
    whole = np.fromfile(path, np.uint8)
    for trial in range(300):
        damaged = whole.copy()
        damaged[random.integers(len(whole))] = random.integers(256)
        damaged[: random.integers(len(whole)) if trial % 10 == 0 else None].tofile(path)
        try:
            load_onnx(path)
        except InputError as error:
            refused += 1
            assert str(error).isprintable()
    assert refused > 100


def stored_in(location, **place):
    def change(model):
        tensor = model.graph.node[0].attribute[0].t
        tensor.CopyFrom(numpy_helper.from_array(np.zeros(4, np.float32)))
        tensor.ClearField("raw_data")
        tensor.data_location = tensor.EXTERNAL
        for key, value in {"location": location, **place}.items():
            tensor.external_data.add(key=key, value=str(value))

    return change


def test_external_weights_come_only_from_the_models_folder(write, tmp_path):
    path = write(SCALED, change=stored_in("w.data"))
    assert "missing" in refusal(path)
    for file in (path.with_name("w.data"), tmp_path / "private"):
        np.float32([4, 3, 2, 1]).tofile(file)
    assert load_onnx(path)(X).equal(X * torch.tensor([4, 3, 2, 1]))
    path.with_name("link").symlink_to(tmp_path / "private")
    for location in ("../private", tmp_path / "private", "link"):
        assert "outside its folder" in refusal(write(SCALED, change=stored_in(location)))
    for place in ({"offset": 99}, {"offset": "x"}, {"length": 10**12}, {"length": 3}):
        refusal(write(SCALED, change=stored_in("w.data", **place)))


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match="pip install"):
        load_onnx("m.onnx")
