"""Writing the ONNX file, once ONNX Runtime has agreed with torch."""

import copy
import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rfgrn.data.batches import map_frames
from rfgrn.data.synthetic import generate_dataset
from rfgrn.errors import InputError, require
from rfgrn.files import atomic_write
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.model import Model
from rfgrn.grn.model_file import read_model
from rfgrn.grn.shipped import model_path

if TYPE_CHECKING:
    from rfgrn.grn.estimator import GRN

_MOST_WEIGHTS = 500_000_000  # an ONNX file holds 2 GiB
_TOLERANCE = 1e-3  # on log probabilities, both absolute and relative


def export_onnx(model: GRN | str | os.PathLike[str], out: str | os.PathLike[str]) -> None:
    """Write a whole model as one ONNX file, for batches of any size.

    Parameters
    ----------
    model : GRN or path
        A fitted estimator, with the priors now in force, or a model file, or "shipped".
    out : path

    Raises
    ------
    InputError
        If the `onnx` extra is missing, `out` is the model's own file, or ONNX Runtime gives other answers.

    Examples
    --------
    >>> import tempfile
    >>> from rfgrn import GRN
    >>> data = generate_dataset(["BPSK", "WBFM"], frames_per_cell=20, snr_db=[18], length=32)
    >>> model = GRN("quick", epochs=1).fit(data)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export_onnx(model, f"{folder}/model.onnx")
    ...     os.listdir(folder)
    ['model.onnx']
    """
    require("onnx", "exporting")
    out = Path(out).expanduser()
    if isinstance(model, str | os.PathLike):
        source = read_model(model, "cpu")
        if out.exists() and out.samefile(model_path(model)):
            raise InputError(f"{out}: is the model itself; give the output another name")
    else:
        source = copy.deepcopy(model.current_model())
        source.classifier.cpu()
    try:
        contents = _checked_onnx(source)
    except NotImplementedError as error:
        raise InputError(f"{out}: not written, since {error}; use the model through rfgrn") from error
    with atomic_write(out) as file:
        file.write(contents)


def _checked_onnx(model: Model) -> bytes:
    """Most examples have to agree, not all: rounding can tip the receiver's choice between two peaks."""
    from rfgrn.export.runtime import InferenceSession
    from rfgrn.export.tracing import as_onnx

    classifier = model.classifier
    if sum(weights.numel() for weights in classifier.parameters()) > _MOST_WEIGHTS:
        raise NotImplementedError(f"an ONNX file holds no more than {_MOST_WEIGHTS:,} weights")
    contents, examples = as_onnx(model), _trial_examples(classifier)
    session = InferenceSession(contents, providers=["CPUExecutionProvider"])
    found, labels = session.run(["log_probabilities", "label"], {classifier.kind.name: examples})
    expected = map_frames(classifier, examples, model.device).numpy()
    close = np.isclose(found, expected, rtol=_TOLERANCE, atol=_TOLERANCE).all(1)
    if np.mean(close & (labels == np.array(model.classes)[expected.argmax(1)])) <= 0.5:
        raise NotImplementedError("ONNX Runtime gives other answers than torch")
    return contents


def _trial_examples(classifier: Classifier) -> np.ndarray:
    if classifier.kind.is_iq:
        return generate_dataset(frames_per_cell=1, snr_db=[10, 20], length=classifier.length).x[:]
    return np.random.default_rng(0).random((16, *classifier.shape), dtype=np.float32)
