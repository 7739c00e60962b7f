import json
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from rfgrn.data.captures.open import from_array, open_recordings
from rfgrn.data.captures.plausibility import Evidence
from rfgrn.data.captures.sample_format import parse_format
from rfgrn.data.captures.stored import whole_file
from rfgrn.errors import InputError

DTYPES = {"cu8": "u1", "cs8": "i1", "cs16": "<i2", "cs16_be": ">i2", "cf32": "<f4", "cf64": "<f8"}


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("cu8", "cu8 CU8 uc8 u8 uint8 complex16u .cu8"),
        ("cs8", "cs8 ci8 sc8 c8 int8 complex16s"),
        ("cs16", "cs16 ci16_le ci16 sc16 C16 int16 s16le complex32s"),
        ("cs16_be", "ci16_be CS16BE"),
        ("cf32", "cf32 fc32 cf32_le complex64 complex cfile float32"),
        ("cf64", "cf64 complex128"),
    ],
)
def test_every_usual_spelling_names_its_format(name, spellings):
    assert {parse_format(spelling).name for spelling in spellings.split()} == {name}


def test_an_unknown_format_lists_the_known_ones():
    with pytest.raises(InputError, match="cu8, cs8, cs16"):
        parse_format("cs12")


def test_unsigned_types_have_their_zero_at_mid_scale():
    decoded = parse_format("cu8").to_complex(np.array([0, 255, 127, 128], "u1"))
    assert (decoded * 128).tolist() == [-127.5 + 127.5j, -0.5 + 0.5j]
    decoded = parse_format("cu32").to_complex(np.array([2**31 - 1, 2**31], "<u4"))
    assert (decoded * 2**32).tolist() == [-1 + 1j]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *[("a.CU8", "u1"), ("a.data", "u1"), ("a.complex16s", "i1"), ("a.complex32s", "<i2")],
        *[("a.complex32u", "<u2"), ("a.sc32", "<i4"), ("a.cfile", "<f4"), ("a.Fc64", "<f8")],
        ("gqrx_20240131_120000_433920000_2400000_fc.raw", "<f4"),
    ],
)
def test_the_name_gives_the_format_and_a_part_of_a_sample_is_left_out(name, dtype, iq, encode, samples_of):
    Path(name).write_bytes(encode(iq, dtype) + b"\x01")
    np.testing.assert_allclose(samples_of(name), iq, atol=0.006)
    assert "1 byte into a sample" in " ".join(open_recordings(name)[0].notes)


@pytest.mark.parametrize("true", DTYPES)
def test_a_vague_or_wrong_suffix_is_refused_with_the_right_option(true, iq, encode, refusal, samples_of):
    iq = iq * np.exp(
        0.001j * np.arange(len(iq))
    )  # off the grid, or the low bytes of wide types would be empty
    for suffix in {"bin", "cu8", "cs8", "cs16", "cf32", "cf64"} - {true}:
        Path(f"a.{suffix}").write_bytes(encode(iq, DTYPES[true]))
        assert f"pass --format {true}," in refusal(f"a.{suffix}") + ","
        np.testing.assert_allclose(samples_of(f"a.{suffix}", format=true), iq, atol=0.012)


@pytest.mark.parametrize("name", ["cu8", "cs8", "cs16", "cf32"])
def test_generated_and_overdriven_signals_do_not_contradict_their_suffix(name, encode, samples_of):
    rng = np.random.default_rng(1)
    bits = np.repeat(rng.choice([-1.0, 1.0], 2000), 2)
    fm = np.exp(1j * np.cumsum(rng.normal(0, 0.7, 4000)))
    overdriven = (8 * fm).view(float).clip(-1, 1).view(complex)
    turns = [np.exp(1j * np.pi * (bits > 0)), np.exp(0.5j * np.pi * np.cumsum(bits))]
    for signal in (*turns, bits, (bits + 1) / 2, bits * (1 + 1j), fm, overdriven, np.zeros(4000)):
        Path(f"a.{name}").write_bytes(encode((1 if name == "cf32" else 0.999) * signal, DTYPES[name]))
        np.testing.assert_allclose(samples_of(f"a.{name}"), signal, atol=0.02)


@pytest.mark.parametrize("true", ["cu8", "cs8", "cs16", "cu16", "cs16_be"])
def test_sparing_the_trial_of_other_formats_changes_no_verdict(true, monkeypatch):
    def verdicts():
        evidence = Evidence(whole_file(Path("a")))
        return [evidence.contradicts(parse_format(name)) for name in ("cu8", "cs8")]

    rng, stored = np.random.default_rng(0), parse_format(true)
    limits, bursts = np.iinfo(stored.dtype), np.where(np.arange(4096) % 999 < 150, 100, 1)
    for gain in (0.7, 3, 12, 100, 900):
        for envelope in (1, bursts):
            values = np.rint(gain * envelope * rng.normal(size=4096) + stored.zero)
            values.clip(limits.min, limits.max).astype(stored.dtype).tofile("a")
            with monkeypatch.context() as patch:
                patch.setattr(Evidence, "_plainly_fits", lambda *_: False)
                tried = verdicts()
            assert verdicts() == tried


def test_a_format_meant_for_other_files_does_not_override_a_true_suffix(iq, samples_of):
    iq.tofile("a.cf32")
    assert np.array_equal(samples_of("a.cf32", format="cu8"), iq)
    assert "--format cu8 was not used" in open_recordings("a.cf32", format="cu8")[0].notes[0]


def test_a_given_format_is_obeyed_but_doubted(iq):
    iq.tofile("a.bin")
    assert "the bytes look like cf32" in open_recordings("a.bin", format="cu8")[0].notes[0]


def test_a_json_sidecar_gives_the_settings_of_its_own_file_only(iq, encode, refusal):
    settings = {"sample_format": "cu8", "sampleRate": "48k", "center_frequency_hz": 1e8, "data_file": "a.iq"}
    Path("a.json").write_text(json.dumps(settings), encoding="utf-8-sig")
    for name in ("a.iq", "a.bin"):
        Path(name).write_bytes(encode(iq, "u1"))
    (recording,) = open_recordings("a.iq")
    assert (recording.sample_rate_hz, recording.segments[0].centre_hz) == (48000, 1e8)
    assert "--format cu8" in refusal("a.bin")


@pytest.mark.parametrize(
    "text", ["", '{"frequency": 50}\n{"id": 2}\n', '{"sample_rate_hz": 5, "signals": []}']
)
def test_results_saved_beside_a_capture_are_not_its_settings(text, iq):
    iq.tofile("a.cf32")
    Path("a.json").write_text(text)
    (recording,) = open_recordings("a.cf32")
    assert (recording.sample_rate_hz, recording.notes) == (None, ())


def test_a_portapack_text_file_gives_the_tuning(iq, encode):
    Path("BBD_0001.C16").write_bytes(encode(iq, "<i2"))
    Path("BBD_0001.TXT").write_bytes(b"sample_rate=500000\r\ncenter_frequency=433920000\r\n")
    (recording,) = open_recordings("BBD_0001.C16")
    assert (recording.sample_rate_hz, recording.segments[0].centre_hz) == (5e5, 433.92e6)


@pytest.mark.parametrize(("suffix", "power"), [("cf32", -100), ("cf32", 120), ("cf64", -900), ("cf64", 900)])
def test_gain_changes_the_samples_only_by_a_power_of_two(suffix, power, iq, encode, samples_of):
    scaled = iq.astype(complex) * 2.0**power
    Path(f"a.{suffix}").write_bytes(encode(scaled, DTYPES[suffix]))
    assert np.array_equal(samples_of(f"a.{suffix}"), 2 * iq)
    assert np.array_equal(from_array(scaled).segments[0].samples[:], 2 * iq)


def test_nan_infinity_and_wild_values_become_zero_and_are_counted(iq, samples_of):
    damaged, expected = iq.copy(), iq.copy()
    damaged[100:1100], damaged[2000], damaged[3000:3020] = np.nan, complex(1, np.inf), 1e30
    expected[100:1100] = expected[2000] = expected[3000:3020] = 0
    damaged.tofile("a.cf32")
    assert np.array_equal(samples_of("a.cf32"), expected)
    assert "1,021 of 4,000" in open_recordings("a.cf32")[0].notes[0]


def test_slices_from_many_threads_equal_those_of_an_array(iq):
    iq.tofile("a.cf32")
    samples = open_recordings("a.cf32")[0].segments[0].samples
    spans = [slice(*ends) for ends in np.random.default_rng(0).integers(-5000, 5000, (300, 2)).tolist()]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda span: np.array_equal(samples[span], iq[span]), spans))


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="counts descriptors in /proc")
def test_a_huge_file_takes_neither_memory_nor_a_descriptor(iq):
    iq.tofile("a.cf32")
    os.truncate("a.cf32", 10 * 2**30)
    descriptors = len(list(Path("/proc/self/fd").iterdir()))
    tracemalloc.start()
    samples = open_recordings("a.cf32")[0].segments[0].samples
    tail, peak = samples[-1000:], tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(samples) == 10 * 2**27 and not tail.any() and peak < 2**24
    assert len(list(Path("/proc/self/fd").iterdir())) == descriptors


def test_a_file_that_shrinks_after_opening_is_an_input_error(iq):
    iq.tofile("a.cf32")
    samples = open_recordings("a.cf32")[0].segments[0].samples
    os.truncate("a.cf32", 100)
    with pytest.raises(InputError, match=r"a\.cf32"):
        samples[:]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "is empty"),
        (b"\x80", "no samples"),
        (b"i,q\n0.1,0.2\n" * 99, "is text"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"OggS" + bytes(99), "audio"),
        (b"\x1f\x8b\x08" + bytes(99), "unpack it"),
    ],
)
def test_other_files_are_refused_whatever_their_suffix(contents, cause, refusal):
    Path("a.cu8").write_bytes(contents)
    assert cause in refusal("a.cu8", format="cu8")


@pytest.mark.parametrize(
    ("line", "rate_hz"),
    [
        ("sample_rate=2 400 000", 2.4e6),
        ("\tsample_rate = 2.4 M  # as set", 2.4e6),
        ('sample_rate="2400000"', 2.4e6),
        ("sample_rate=2.4", None),
    ],
)
def test_a_typed_side_file_gives_its_whole_rate_or_none(line, rate_hz, iq, encode):
    Path("a.C16").write_bytes(encode(iq, "<i2"))
    Path("a.TXT").write_text(line)
    assert open_recordings("a.C16")[0].sample_rate_hz == rate_hz
