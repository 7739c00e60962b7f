import os
import pickle
from pathlib import Path

import numpy as np
import pytest

from rfgrn.data.captures.open import capture_files, is_capture
from rfgrn.errors import InputError


def test_a_folder_lists_each_recording_once_and_nothing_else(iq, write_sigmf):
    for folder in ("sub", ".git"):
        Path(folder).mkdir()
    for name in ("z.CF32", "sub/b.bin", "sub/plain", ".hidden.cf32", ".git/c.cf32", "plot.png"):
        iq.tofile(name)
    for name in ("README", "labels.csv", "z.json", "notes.dat"):
        Path(name).write_text("Some words\n")
    Path("set.dat").write_bytes(pickle.dumps({"x": np.zeros(3)}))
    Path("broken.wav").touch()
    Path("sub/loop").symlink_to("..")
    os.mkfifo("pipe")
    write_sigmf("pair", iq.tobytes())
    write_sigmf("own", iq.tobytes(), dataset="own.iq")
    write_sigmf("far", iq.tobytes(), dataset="other.iq")
    expected = "broken.wav far.sigmf-meta own.iq pair.sigmf-meta sub/b.bin sub/plain z.CF32"
    assert capture_files(".") == [Path(name) for name in expected.split()]
    assert (
        is_capture("pair") and is_capture("sub") and not is_capture("missing") and not is_capture("x" * 999)
    )


def test_a_missing_folder_is_an_input_error():
    with pytest.raises(InputError, match="missing"):
        capture_files("missing")
