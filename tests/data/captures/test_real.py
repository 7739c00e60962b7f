import json

import numpy as np
import pytest
import soundfile
from scipy import signal

from rfgrn.data.captures import from_array, open_recordings
from rfgrn.errors import InputError

RATE = 8000
TIME = np.arange(20_000) / RATE
# Far from 0 Hz and from half the rate, where the filter has its edges
AUDIO = 0.3 * np.cos(2 * np.pi * 700 * TIME + 3 * np.sin(2 * np.pi * 20 * TIME)) + 0.1 * np.cos(
    6000 * np.pi * TIME
)
INNER = slice(2000, -2000)


def sigmf(path):
    header = {"core:datatype": "rf32_le", "core:sample_rate": RATE, "core:version": "1.2.0"}
    path.write_text(json.dumps({"global": header, "captures": [], "annotations": []}))
    AUDIO.astype("<f4").tofile(path.with_suffix(".sigmf-data"))


WRITERS = {
    "mono.wav": lambda path: soundfile.write(path, AUDIO, RATE),
    "deep.wav": lambda path: soundfile.write(path, AUDIO, RATE, "PCM_24"),
    "mono.flac": lambda path: soundfile.write(path, AUDIO, RATE),
    "copied.wav": lambda path: soundfile.write(path, np.c_[AUDIO, AUDIO], RATE),
    "right.wav": lambda path: soundfile.write(path, np.c_[0 * AUDIO, AUDIO], RATE),
    "vector.npy": lambda path: np.save(path, AUDIO),
    "bare.s16": lambda path: (AUDIO * 2**15).astype("<i2").tofile(path),
    "real.sigmf-meta": sigmf,
}


@pytest.mark.parametrize("name", WRITERS)
def test_audio_is_refused_with_its_option_and_then_gives_scipy_s_analytic_signal(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    with pytest.raises(InputError, match="--real"):
        open_recordings(path)
    ((segment,),) = (recording.segments for recording in open_recordings(path, real=True))
    np.testing.assert_allclose(segment.samples[:][INNER], signal.hilbert(AUDIO)[INNER], atol=3e-4)


def test_audio_that_was_named_as_iq_is_read_in_turn(tmp_path):
    (AUDIO * 2**15).astype("<i2").tofile(tmp_path / "a.cs16")
    samples = open_recordings(tmp_path / "a.cs16", real=True)[0].segments[0].samples
    np.testing.assert_allclose(samples[2001:9000], signal.hilbert(AUDIO)[2001:9000], atol=3e-4)


def test_a_slice_does_not_depend_on_its_ends_and_has_no_dc():
    samples = from_array(AUDIO + 0.5, real=True).segments[0].samples
    whole = samples[:]
    assert whole.dtype == np.complex64 and abs(whole[INNER].mean()) < 1e-3
    for start, stop in [(0, 1), (5, 3000), (19_990, 30_000), (7, 7)]:
        np.testing.assert_allclose(samples[start:stop], whole[start:stop], atol=1e-6)


def test_unlike_channels_of_sound_are_each_a_signal(tmp_path):
    soundfile.write(tmp_path / "two.wav", np.c_[AUDIO, 0.2 * np.cos(2000 * np.pi * TIME)], RATE)
    _, right = open_recordings(tmp_path / "two.wav", real=True)[0].segments
    assert right.channel == 1
    np.testing.assert_allclose(right.samples[:][INNER], 0.2 * np.exp(2000j * np.pi * TIME)[INNER], atol=3e-4)


def test_iq_and_unnamed_formats_are_refused(tmp_path):
    with pytest.raises(InputError, match="leave out --real"):
        from_array(np.exp(0.3j * np.arange(4096)), real=True)
    AUDIO.astype("<f4").tofile(tmp_path / "a.raw")
    with pytest.raises(InputError, match="--format"):
        open_recordings(tmp_path / "a.raw", real=True)
    assert len(open_recordings(tmp_path / "a.raw", real=True, format="f32")[0].segments[0].samples) == 20_000
