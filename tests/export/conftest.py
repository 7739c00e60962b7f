import pytest

from rfgrn.cli import main
from rfgrn.export.runtime import InferenceSession, SessionOptions


@pytest.fixture(scope="session")
def shipped_onnx(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "shipped.onnx"
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["export", "shipped", "--out", str(path)])
    return path


@pytest.fixture(scope="session")
def load():
    """An ONNX file, or its contents, as a function from examples to the list of outputs."""

    def load(model):
        options = SessionOptions()
        options.intra_op_num_threads = 1
        session = InferenceSession(model, options)
        return lambda x: session.run(None, {session.get_inputs()[0].name: x})

    return load
