"""A model's inputs, outputs and metadata in ONNX."""

import json
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rfgrn.export.graph import Graph
from rfgrn.export.tracing import Real
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.model import Model
from rfgrn.radio.tuning import OVERSAMPLING, PASSBAND

_TRACED_BATCH = 2  # a batch of one would pass for an axis to broadcast


@torch.inference_mode()
def as_onnx(model: Model) -> bytes:
    """The contents of the ONNX file of a model on the CPU."""
    classifier, graph = model.classifier, Graph()
    examples = graph.input(classifier.kind.name, classifier.shape)
    log_posteriors: Any
    log_posteriors, best = _decide(
        classifier, Real(graph, examples, torch.empty(_TRACED_BATCH, *classifier.shape))
    )

    labels, row = _labels(model.classes), (len(model.classes),)
    graph.output("probabilities", graph.add("Exp", log_posteriors), np.dtype("float32"), row)
    graph.output("log_probabilities", log_posteriors.value, np.dtype("float32"), row)
    graph.output("label", graph.add("Gather", labels, best), labels.dtype, ())
    return graph.serialised({key: json.dumps(value) for key, value in _metadata(model).items()})


def _decide(classifier: Classifier, examples: Tensor) -> tuple[Tensor, Tensor]:
    """Log posteriors and the best class. A graph cannot refuse an example, so a bad one gets NaN and -1."""
    flat = examples.flatten(1)
    bad = (flat * 0).isnan().any(1)
    if not classifier.kind.may_be_zero:
        bad = bad | (flat.abs().amax(1) == 0)
    log_posteriors = classifier(flat.masked_fill(bad[:, None], 1).view(examples.shape))
    return log_posteriors.masked_fill(bad[:, None], torch.nan), log_posteriors.argmax(1).masked_fill(bad, -1)


def _labels(classes: list[Any]) -> np.ndarray:
    """The classes, and last the label of a bad example."""
    if isinstance(classes[0], str):
        return np.array([*classes, ""], dtype=object)
    return np.array([*classes, min(0, *classes) - 1])


def _metadata(model: Model) -> dict[str, Any]:
    """The classes, and how to prepare frames."""
    if not model.classifier.kind.is_iq:
        return {"classes": model.classes}
    rate = {"samples_per_symbol": None if model.origin.symbol_guessed else model.origin.samples_per_symbol}
    if not model.classifier.kind.has_symbol_length:
        rate = {"oversampling": OVERSAMPLING, "passband": PASSBAND}
    return {"classes": model.classes, "short_frames": "pad" if model.classifier.pads else "repeat", **rate}
