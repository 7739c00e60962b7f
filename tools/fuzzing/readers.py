"""Each parser as its users call it, with what must be true of whatever it returns."""

import io
import warnings
from types import SimpleNamespace

import numpy as np

from rfgrn.cli.capture_facts import capture_facts
from rfgrn.data.captures.folders import list_folder
from rfgrn.data.captures.metadata import tuning_in_name
from rfgrn.data.captures.open import open_recordings
from rfgrn.data.captures.quantities import MAX_HZ, parse_hz
from rfgrn.data.load import load_dataset
from rfgrn.data.streams.feed import Block
from rfgrn.data.streams.rtl_tcp import expect_greeting
from rfgrn.data.streams.zeromq import sample_blocks
from rfgrn.errors import InputError

LONGEST_MESSAGE = 600


def refusal(read, path):
    """The error with which `read` refuses `path`, or None. Any other outcome raises: it is a finding."""
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", RuntimeWarning)
        warnings.filterwarnings("ignore", ".*created on Python 2")  # NumPy's, of an old but sound header
        try:
            read(path)
            error = None
        except InputError as caught:
            error = caught
    loud = [str(item.message) for item in warned if issubclass(item.category, RuntimeWarning | UserWarning)]
    assert not loud, f"a warning: {loud[0]}"
    if error:
        assert "\n" not in str(error) and len(str(error)) < LONGEST_MESSAGE, f"not one line: {error!r:.200}"
        assert not isinstance(root_cause(error), MemoryError), "too much memory was asked for"
    return error


def root_cause(error):
    """What a catch-all handler turned into the message, or else the first `InputError`."""
    while isinstance(error, InputError) and error.__cause__:
        error = error.__cause__
    return error


def capture(path):
    list_folder(path.parent)
    for recording in open_recordings(path):
        capture_facts(recording)
        for segment in recording.segments[:9]:
            samples = segment.samples[:9999]
            assert samples.dtype == np.complex64 and np.isfinite(samples).all()
            assert len(samples) == min(len(segment.samples), 9999) > 0
            assert all(0 <= note.start < note.stop <= len(segment.samples) for note in segment.annotations)


def data_set(path):
    data = load_dataset(path)
    x = data.x[:9]
    assert x.dtype == np.float32 and np.isfinite(x).all() and data.x.shape[0] == len(data) > 0
    assert set(data.y.tolist()) == set(range(len(data.classes)))


def model(path):
    from rfgrn.cli.info import model_facts
    from rfgrn.grn.model_file import read_model

    loaded = read_model(path, "cpu")
    model_facts(loaded)
    if loaded.open_set:
        assert len(loaded.open_set.thresholds(0.5, len(loaded.classes))) == len(loaded.classes)


def file_name(path):
    rate_hz, centre_hz, _ = tuning_in_name(_text(path)[:255])
    assert all(hz is None or 0 < hz <= MAX_HZ for hz in (rate_hz, centre_hz))


def quantity(path):
    assert abs(parse_hz(_text(path)[:255], signed=True)) <= MAX_HZ


def rtl_tcp_greeting(path):
    sent = io.BytesIO(path.read_bytes())
    expect_greeting(SimpleNamespace(recv=sent.read))
    assert sent.tell() == 12


def zmq_messages(path):
    messages = (Block(message) for message in path.read_bytes().split(b"|"))
    assert all(0 <= block.lost < 2**63 for block in sample_blocks(messages, 8))


def _text(path):
    return path.read_bytes().decode(errors="surrogateescape")
