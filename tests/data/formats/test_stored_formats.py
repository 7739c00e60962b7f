"""Files that earlier releases wrote keep their meaning. Those in `stored/` are never written again."""

import shutil
from pathlib import Path

import numpy as np

from rfgrn.data.captures.annotate import write_annotations
from rfgrn.data.captures.open import open_recordings
from rfgrn.data.captures.recording import Annotation
from rfgrn.data.load import load_dataset

FOLDER = Path(__file__).parent / "stored"


def test_a_plain_and_a_tuned_data_set_keep_every_field():
    plain, tuned = load_dataset(FOLDER / "1.npz"), load_dataset(FOLDER / "1-tuned.npz")
    for data in (plain, tuned):
        assert np.array_equal(data.x, np.arange(1, 257).reshape(4, 2, 32))
        assert data.labels.tolist() == ["clé", "BPSK", "BPSK", "clé"]
    assert (plain.description, plain.notes, plain.tuned, plain.groups) == ("Plain", ("A note.",), False, None)
    assert (plain.snr_db.tolist(), plain.given_test.tolist()) == ([-2, 0, 2, 4], [False, False, True, True])
    assert (tuned.tuned, tuned.snr_db, tuned.given_test) == (True, None, None)
    assert (tuned.groups.tolist(), tuned.own_snr_db.tolist()) == ([0, 1, 1, 2], [5.5, 6, 7, 8])


def test_our_sigmf_metadata_keeps_its_settings_and_its_labels_stay_ours():
    (recording,) = open_recordings(FOLDER / "1.bin")
    (segment,) = recording.segments
    assert (recording.sample_rate_hz, segment.centre_hz, segment.annotations) == (250e3, 433.92e6, ())
    assert np.array_equal(segment.samples[:], np.fromfile(FOLDER / "1.bin", "<c8"))
    assert recording.notes == ("settings are from 1.sigmf-meta, which an earlier --annotate wrote",)


def test_an_edit_of_our_stored_annotations_is_the_users_and_the_rest_is_replaced(tmp_path):
    meta = tmp_path / "1.sigmf-meta"
    meta.write_bytes((FOLDER / meta.name).read_bytes().replace(b"OOK", b"gate"))
    (recording,) = open_recordings(shutil.copy(FOLDER / "1.bin", tmp_path))
    assert recording.segments[0].annotations == (Annotation(150, 250, "gate", (-0.3, -0.2)),)
    write_annotations(recording, [], generator="rfgrn")
    assert b"gate" in meta.read_bytes() and b"QPSK" not in meta.read_bytes()
