import copy
import json
import lzma
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from safetensors import safe_open

from rfgrn import GRN, InputError, load_model
from rfgrn.grn.model_file import FORMAT
from rfgrn.grn.recipe import RECIPES


@pytest.fixture
def saved(grn, tmp_path):
    grn.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def density(count, n_dims, rank, label=0):
    shapes = {"weights": (), "means": (n_dims,), "loadings": (n_dims, rank), "noise_variances": ()}
    return {f"feature_densities.{label}.{name}": torch.ones(count, *shape) for name, shape in shapes.items()}


def test_a_model_comes_back_whole(grn, draw, tmp_path):
    x = draw(2).x
    model = copy.copy(grn).add_class(draw(3, ["OOK"], frames=5).x, "<b>é").set_params(priors=[1, 0, 2, 3, 4])
    model.save(tmp_path / "m")
    loaded = load_model(tmp_path / "m", device="cpu")
    np.testing.assert_array_equal(loaded.predict_proba(x), model.predict_proba(x))
    np.testing.assert_array_equal(loaded.predict(x, false_alarm=0.2), model.predict(x, false_alarm=0.2))
    np.testing.assert_array_equal(loaded.model_.seen, model.model_.seen)
    assert (loaded.model_.recipe, loaded.model_.origin) == (model.model_.recipe, model.model_.origin)


def test_a_softmax_model_with_the_papers_scaling_comes_back(draw, tmp_path):
    data = draw(2, frames=3, length=32)
    model = GRN(replace(RECIPES["paper"].baseline(), epochs=1, min_steps=1)).fit(data.x, data.y)
    model.save(tmp_path / "m")
    np.testing.assert_array_equal(
        load_model(tmp_path / "m").predict_proba(data.x), model.predict_proba(data.x)
    )
    assert load_model(tmp_path / "m").classes_.tolist() == [0, 1, 2, 3]
    with pytest.raises(InputError, match="softmax head"):
        model.predict(data.x, false_alarm=0.5)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: b"model,attack\n",
        lambda content: pickle.dumps({"weights": 1}),
        lambda content: safetensors.torch.save({"weights": torch.ones(2)}),
    ],
)
def test_an_empty_cut_or_foreign_file_is_named(saved, spoil):
    saved.write_bytes(spoil(saved.read_bytes()))
    with pytest.raises(InputError, match=r"model\.safetensors: .*rfgrn train"):
        load_model(saved)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda description, tensors: description.update(format=99), "upgrade rfgrn"),
        (lambda description, tensors: description.update(length=2**40), "samples"),
        (lambda description, tensors: description["classes"].pop(), "damaged"),
        (lambda description, tensors: description["recipe"].update(network="os.system"), "network is"),
        (lambda description, tensors: description["origin"].clear(), "damaged"),
        (lambda description, tensors: tensors.pop("feature_densities.1.means"), "damaged"),
        (lambda description, tensors: tensors["classifier.network.bank.real"].fill_(np.nan), "holds NaN"),
        (lambda description, tensors: tensors["classifier.network.bank.real"].fill_(np.inf), "holds NaN"),
        (lambda description, tensors: description.update(recipe=[]), "damaged"),
        (lambda description, tensors: description.update(classes="abcd"), "classes is 'abcd'"),
        (lambda description, tensors: description.update(classes=["a"] * 4), "repeated"),
        (lambda description, tensors: description.update(bounds=[1, 1]), "bounds is"),
        (lambda description, tensors: description["recipe"].update(epochs="9"), "epochs is '9'"),
        (lambda description, tensors: description["recipe"].update(attack_psr_db=[1]), "attack_psr_db is"),
        (lambda description, tensors: description["recipe"].update(novelty=1), "upgrade rfgrn"),
        (lambda description, tensors: description["origin"].update(snr_db=[]), "not a range"),
        (lambda description, tensors: description["origin"].update(samples_per_symbol=0), "samples_per"),
        (lambda description, tensors: tensors["joint_densities.0.noise_variances"].neg_(), "negative"),
        (lambda description, tensors: tensors["validation.answer"].add_(4), "validation frames"),
        (lambda description, tensors: tensors.update(seen=torch.ones(2)), "digests"),
        (lambda description, tensors: tensors.update(density(1, 1, 50_000)), "differ in shape"),
        (lambda description, tensors: tensors.update(density(0, 2**20, 9)), "differ in shape"),
        (lambda description, tensors: tensors.update(density(9000, 1, 1) | density(1, 99, 99, 1)), "limit"),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(saved, change, cause):
    with safe_open(saved, "pt") as file:
        description = json.loads(file.metadata()["rfgrn"])
    tensors = safetensors.torch.load(saved.read_bytes())
    change(description, tensors)
    saved.write_bytes(safetensors.torch.save(tensors, {"rfgrn": json.dumps(description)}))
    with pytest.raises(InputError, match=cause):
        load_model(saved)


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
@pytest.mark.parametrize("kind", ["", "-images", "-softmax"])
def test_a_file_of_every_format_still_gives_its_answers(version, kind, tmp_path):
    """Frames and images, each with an added class, and a baseline with the paper's scaling."""
    (path,) = (Path(__file__).parent / "formats").glob(f"{version}{kind}.safetensors*")
    then, content = np.load(path.with_name(f"{version}{kind}.npz")), path.read_bytes()
    (tmp_path / "m").write_bytes(lzma.decompress(content) if path.suffix == ".xz" else content)
    model = load_model(tmp_path / "m")
    np.testing.assert_allclose(model.predict_proba(then["x"]), then["proba"], atol=1e-3)
    if kind == "-softmax":
        assert model.classes_.tolist() == then["classes"].tolist()
    else:
        np.testing.assert_allclose(model.score_samples(then["x"]), then["log_density"], rtol=1e-3, atol=0.05)
        np.testing.assert_array_equal(model.predict(then["x"], false_alarm=0.2), then["verdict"])
