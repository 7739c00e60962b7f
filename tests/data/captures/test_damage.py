"""Whatever is done to a file, it opens to finite samples or is refused in one line."""

import json
import os
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.io import savemat

from rfgrn.data.captures.open import open_recordings
from rfgrn.errors import InputError
from rfgrn.radio.health import check_health

ROUNDS = int(os.environ.get("RFGRN_MUTATIONS", 60))
EXTREMES = (b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\x01\0\0\0", b"-", b"9999")
ODD_VALUES = (None, True, -1, 0, 0.5, 1e300, 10**30, float("nan"), "", "x\n", [], [[]], {}, {"a": 1})


@pytest.fixture
def files(iq, write_sigmf, gnuradio_header, write_mat73):
    iq = iq[:300]
    captures = [
        {"sample_start": 5, "header_bytes": 8, "frequency": 1e6},
        {"sample_start": 99, "global_index": 700},
    ]
    labels = [
        {"sample_start": 9, "sample_count": 200, "label": "x", "freq_lower_edge": 1, "freq_upper_edge": 9}
    ]
    write_sigmf("a", iq.tobytes(), captures, labels, offset=5, num_channels=1, trailing_bytes=8)
    with tarfile.open("b.sigmf", "w") as tar, zipfile.ZipFile("b.sigmf.zip", "w") as archive:
        for name in ("a.sigmf-meta", "a.sigmf-data"):
            tar.add(name)
            archive.write(name)
    with tarfile.open("c.coco", "w:bz2") as tar:
        tar.add("a.sigmf-data")
    for name, container in (("d.wav", "WAVEX"), ("d.rf64", "RF64")):
        soundfile.write(name, iq.view("f4").reshape(-1, 2), 48000, "PCM_24", format=container)
    np.save("e.npy", iq)
    savemat("f.mat", {"s": {"fs": 1e6}, "x": iq})
    savemat("g.mat", {"x": iq}, do_compression=True)
    write_mat73(Path("h.mat"), x=iq, fs=1e6)
    Path("i.dat").write_bytes(b"".join(gnuradio_header(80, time) + iq[:10].tobytes() for time in range(3)))
    iq.tofile("j.cf32")


def outcome(name):
    try:
        for recording in open_recordings(name):
            for segment in recording.segments:
                samples = segment.samples[:9999]
                assert samples.dtype == np.complex64 and np.isfinite(samples).all()
                assert len(samples) == min(len(segment.samples), 9999) > 0
                check_health(samples).warnings()
    except InputError as error:
        assert "\n" not in str(error)
        return "refused"
    return "opened"


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "name",
    [
        *("a.sigmf-meta", "b.sigmf", "b.sigmf.zip", "c.coco", "d.wav", "d.rf64"),
        *("e.npy", "f.mat", "g.mat", "h.mat", "i.dat", "j.cf32"),
    ],
)
def test_mutated_bytes_give_samples_or_an_input_error(name, files):
    assert outcome(name) == "opened"
    rng, original = np.random.default_rng(0), Path(name).read_bytes()
    for _ in range(ROUNDS):
        data = bytearray(original)
        for _ in range(rng.integers(1, 4)):
            at = rng.integers(min(len(data), rng.choice([100, 400, 10**6])))
            patch = EXTREMES[rng.integers(len(EXTREMES))] if rng.random() < 0.5 else rng.bytes(1)
            data[at : at + len(patch)] = patch
        Path(name).write_bytes(data[: rng.integers(len(data))] if rng.random() < 0.2 else data)
        outcome(name)


def test_odd_values_in_any_sigmf_field_give_samples_or_a_message_that_names_the_cause(files):
    path = Path("a.sigmf-meta")
    document = json.loads(path.read_bytes())
    outcomes = set()
    for fields in (document, document["global"], *document["captures"], *document["annotations"]):
        for key, original in fields.items():
            for fields[key] in ODD_VALUES:
                path.write_text(json.dumps(document))
                try:
                    open_recordings(path)
                except InputError as error:
                    assert isinstance(error.__cause__, InputError), (key, fields[key])
                outcomes.add(outcome(path))
            fields[key] = original
    assert outcomes == {"opened", "refused"}
