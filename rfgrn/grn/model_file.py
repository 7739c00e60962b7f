"""The model file: safetensors, with a JSON description in its metadata. It holds no code."""

import json
import os
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open

from rfgrn.data.kinds import kind_of
from rfgrn.devices import choose_device
from rfgrn.errors import InputError
from rfgrn.files import atomic_write
from rfgrn.grn.checkpoint import Tensors, serialised, under, within
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.densities import from_tensors, to_tensors
from rfgrn.grn.familiarity import Familiarity
from rfgrn.grn.head import ClassDensities
from rfgrn.grn.joint import JointDensities
from rfgrn.grn.model import MAX_CLASSES, Model, Origin
from rfgrn.grn.recipe import Recipe
from rfgrn.grn.shipped import model_path
from rfgrn.mixture.density import Mixture

FORMAT = 1
_KEY = "rfgrn"


def write_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write `model` atomically."""
    classifier = model.classifier
    description = {
        "format": FORMAT,
        "classes": model.classes,
        "length": classifier.shape[-1],
        "leading_axes": classifier.shape[:-1],
        "bounds": classifier.bounds,
        "feature_scale": classifier.joint and classifier.joint.feature_scale,
        "recipe": asdict(model.recipe),
        "origin": asdict(model.origin),
    }
    tensors = under("classifier", classifier.state_dict())
    if model.familiarity:
        tensors |= under("validation", {k: torch.tensor(v) for k, v in model.familiarity._asdict().items()})
    tensors["seen"] = torch.tensor(model.seen.view(np.int64))
    parts = {
        "feature_densities": classifier.head,
        "joint_densities": classifier.joint and classifier.joint.densities,
    }
    for name, densities in parts.items():
        for label, mixture in enumerate(densities.mixtures if isinstance(densities, ClassDensities) else ()):
            arrays = to_tensors(mixture)
            tensors |= under(f"{name}.{label}", arrays | {"loadings": arrays["loadings"].float()})
    with atomic_write(path) as file:
        file.write(serialised(tensors, {_KEY: json.dumps(description)}))


def read_model(path: str | os.PathLike[str] | None = None, device: str | None = None) -> Model:
    """Read a model onto a device: by default a GPU if there is one. None or "shipped" is the shipped one.

    Raises
    ------
    InputError
        If the file is missing, cut, damaged, of another kind or from a later release.
    """
    path, remedy = model_path(path), "give a file that `rfgrn train` wrote"
    if not path.is_file():
        raise InputError(f"{path}: is not a file; {remedy}")
    try:
        with safe_open(path, framework="pt") as file:
            text = (file.metadata() or {}).get(_KEY)
            if text is None:
                raise InputError(f"holds weights, but no rfgrn model; {remedy}")
            # Copied, or they would change with the file.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        description = json.loads(text)
        if description["format"] > FORMAT:
            raise InputError(f"is in model format {description['format']}; upgrade rfgrn to read it")
        model = _assembled(description, tensors)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except SafetensorError as error:
        raise InputError(f"{path}: is not a model file, or is cut short; {remedy}") from error
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path}: is a damaged model file; copy or train it again") from error
    model.classifier.to(choose_device(device))
    return model


def _assembled(description: dict[str, Any], tensors: Tensors) -> Model:
    settings: dict[str, Any] = {
        k: tuple(v) if isinstance(v, list) else v for k, v in description["recipe"].items()
    }
    recipe = Recipe(**settings)
    classes, bounds = list(description["classes"]), description["bounds"]
    shape = (*description.get("leading_axes", [2]), description["length"])
    kind_of(shape).check_shape(shape, "its description")
    if len(classes) > MAX_CLASSES or any(values.isnan().any() for values in tensors.values()):
        raise ValueError("too many classes, or NaN")

    def mixtures(name: str, count: int) -> list[Mixture]:
        return [from_tensors(within(f"{name}.{label}", tensors)) for label in range(count)]

    origin = Origin(**description["origin"])
    n_trained = len(classes) - len(origin.added)
    with torch.random.fork_rng(devices=[]):  # building draws weights, which must not move the caller's seed
        classifier = Classifier(recipe, n_trained, shape, bounds and tuple(bounds), tuned=origin.tuned)
    classifier.log_prior = torch.zeros(len(classes))
    familiarity = None
    if recipe.head == "map":
        familiarity = Familiarity(**{k: v.numpy() for k, v in within("validation", tensors).items()})
        classifier.head = ClassDensities(mixtures("feature_densities", n_trained))
        classifier.joint = JointDensities(
            float(description["feature_scale"]), mixtures("joint_densities", len(classes))
        )
    classifier.load_state_dict(within("classifier", tensors))
    classifier.eval().requires_grad_(False)
    log_likelihood, log_density = classifier.assess(torch.ones(1, *shape))
    log_posterior = (log_likelihood + classifier.log_prior).log_softmax(1)
    if log_posterior.isnan().any() or (log_density is not None and log_density.isnan()):
        raise ValueError("it computes no probabilities")
    return Model(classes, recipe, classifier, familiarity, tensors["seen"].numpy().view(np.uint64), origin)
