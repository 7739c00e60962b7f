"""Reading an ONNX file that someone else made."""

from collections.abc import Iterator
from math import prod
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message
from onnx import ModelProto, NodeProto, SparseTensorProto, TensorProto
from onnx.external_data_helper import ExternalDataInfo, load_external_data_for_tensor

from rfgrn.errors import InputError

MOST_BYTES = 2_000_000_000  # with external data; protobuf holds no more
MOST_NODES = 100_000


def read_onnx(path: Path) -> ModelProto:
    """The model with all its external data inside it, so that nothing after this opens a file for it."""
    if not path.is_file():
        raise InputError("there is no such file; check the path")
    size = path.stat().st_size
    _check_size(size)
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        model = ModelProto()
    if not model.graph.node or not model.opset_import:
        raise InputError("is not an ONNX model, or is damaged; export or copy it again")

    n_nodes, external = 0, []
    for part in _parts(model):
        n_nodes += isinstance(part, NodeProto)
        if n_nodes > MOST_NODES:
            raise InputError(f"has more than {MOST_NODES:,} nodes; pass the torch module from Python instead")
        if isinstance(part, TensorProto) and part.data_location == TensorProto.EXTERNAL:
            external.append(part)
        if isinstance(part, SparseTensorProto):  # ONNX Runtime stores it in full
            size += 8 * abs(prod(part.dims[:64]))
    folder = path.parent.resolve()
    try:
        _check_size(size + sum(_external_bytes(tensor, folder) for tensor in external))
        for tensor in external:
            load_external_data_for_tensor(tensor, str(folder))
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    except InputError:
        raise
    except (ValueError, TypeError, OSError, onnx.checker.ValidationError) as error:
        raise InputError("its file of weights is damaged or is a link; copy both files again") from error
    return model


def _parts(message: Message) -> Iterator[Message]:
    """Every message within: tensors also hide in attributes, subgraphs, functions and sparse tensors."""
    yield message
    if not isinstance(message, TensorProto):
        for field, value in message.ListFields():
            if field.message_type:
                for inner in [value] if isinstance(value, Message) else value:
                    yield from _parts(inner)


def _external_bytes(tensor: TensorProto, folder: Path) -> int:
    place = ExternalDataInfo(tensor)
    file = (folder / place.location).resolve()
    if not file.is_relative_to(folder):
        raise InputError(f"takes weights from {place.location!r}, outside its folder; export it as one file")
    if not file.is_file():
        raise InputError(f"its weights are in {place.location!r}, which is missing; put that file beside it")
    return place.length if place.length and place.length > 0 else file.stat().st_size


def _check_size(n_bytes: int) -> None:
    if n_bytes > MOST_BYTES:
        raise InputError(f"is over {MOST_BYTES / 1e9:g} GB; pass the torch module from Python instead")
