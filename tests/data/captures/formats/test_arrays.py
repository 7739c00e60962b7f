from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from rfgrn.data.captures.open import from_array, open_recordings
from rfgrn.errors import InputError
from tools.fuzzing.writers import mat73_bytes

LAYOUTS = {
    "complex": lambda x: x,
    "big-endian": lambda x: x.astype(">c16"),
    "column": lambda x: x[:, None],
    "strided": lambda x: np.repeat(x, 2)[::2],
    "pairs": lambda x: np.stack([x.real, x.imag], 1),
    "planes": lambda x: np.stack([x.real, x.imag]),
    "fortran pairs": lambda x: np.stack([x.real, x.imag]).T,
    "fortran planes": lambda x: np.stack([x.real, x.imag], 1).T,
    "int16": lambda x: (np.stack([x.real, x.imag]) * 2**15).astype(">i2"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_samples_from_every_container(layout, iq):
    array = LAYOUTS[layout](iq)
    np.save("a.npy", array)
    savemat("b.mat", {"x": array})
    savemat("c.mat", {"x": array}, do_compression=True)
    Path("d.mat").write_bytes(mat73_bytes(x=array))
    for recording in (from_array(array), *(open_recordings(path)[0] for path in sorted(Path().iterdir()))):
        samples = recording.segments[0].samples
        for span in (slice(None), slice(7, 8), slice(33, 1000), slice(4000, None), slice(3990, 5000)):
            assert samples[span].dtype == np.complex64 and np.array_equal(samples[span], iq[span])


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.ones((9, 2, 128)), "data set"),
        (np.ones((9, 128), complex), "data set"),
        (np.ones(99), "not IQ"),
        (np.zeros(0, complex), "no samples"),
        (np.full(99, np.nan, complex), "only NaN"),
        (np.array([{}, {}]), "not samples"),
    ],
)
def test_other_arrays_are_refused_with_their_cause(array, cause, refusal):
    np.save("a.npy", array)
    assert cause in refusal("a.npy")
    with pytest.raises(InputError, match=cause):
        from_array(array)


def test_an_array_is_not_changed(iq):
    damaged = iq.copy()
    damaged[5] = np.nan
    assert from_array(damaged).segments[0].samples[5:6] == 0 and np.isnan(damaged[5])


@pytest.mark.parametrize(
    ("settings", "rate_hz"),
    [
        ({"Fs": 2e6}, 2e6),
        ({"info": {"sample_rate": np.int32(48000), "who": "me"}}, 48000),
        ({"XDelta": 1 / 56e6}, 56e6),
        ({"fs": 1.0}, None),
        ({"fs": 1e6, "samp_rate": 2e6}, None),
    ],
)
def test_a_mat_file_gives_its_rate_where_that_is_plain(settings, rate_hz, iq):
    savemat("a.mat", {"t": np.arange(4000.0), "rx": iq, "taps": iq[:4], "fc": 1e9, **settings})
    (recording,) = open_recordings("a.mat")
    assert recording.sample_rate_hz == pytest.approx(rate_hz) and recording.segments[0].centre_hz == 1e9


def test_each_complex_vector_is_a_recording(iq):
    Path("a.mat").write_bytes(mat73_bytes(rx=iq, tx=-iq, fs=1e6))
    found = [(recording.name, recording.sample_rate_hz) for recording in open_recordings("a.mat")]
    assert found == [("a.mat:rx", 1e6), ("a.mat:tx", 1e6)]


def test_vectors_named_i_and_q_are_one_recording(iq, samples_of):
    savemat("a.mat", {"I": iq.real, "Q": iq.imag})
    assert np.array_equal(samples_of("a.mat"), iq)


def test_doubles_that_matlab_stored_as_bytes_keep_their_values(samples_of):
    values = np.random.default_rng(0).integers(0, 200, (99, 2), np.uint8)
    savemat("a.mat", {"x": values})
    data = bytearray(Path("a.mat").read_bytes())
    data[144] = 6  # the array's class: double
    Path("a.mat").write_bytes(data)
    assert np.array_equal(samples_of("a.mat"), values @ [1, 1j])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", [0, 1])
def test_a_few_long_complex_rows_or_columns_are_channels(axis, order, iq):
    antennas = [iq, 1j * iq, iq[::-1]]
    array = np.asarray(np.stack(antennas, axis), order=order)
    np.save("a.npy", array)
    savemat("b.mat", {"x": array})
    Path("c.mat").write_bytes(mat73_bytes(x=array))
    for recording in (from_array(array), *(open_recordings(path)[0] for path in sorted(Path().iterdir()))):
        assert [segment.channel for segment in recording.segments] == [0, 1, 2]
        for segment, expected in zip(recording.segments, antennas, strict=True):
            assert np.array_equal(segment.samples[7:], expected[7:])
