import os
import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile

from rfgrn.data.captures.open import from_array, open_recordings
from rfgrn.errors import InputError
from tools.fuzzing.writers import wav_bytes


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_samples_equal_libsndfiles_whatever_format_is_given(container, subtype, iq, samples_of):
    soundfile.write("a.WAV", 0.9 * iq.view("f4").reshape(-1, 2), 250_000, subtype, format=container)
    np.testing.assert_allclose(
        samples_of("a.WAV", format="cu8"), soundfile.read("a.WAV")[0] @ [1, 1j], atol=1e-7
    )
    (recording,) = open_recordings("a.WAV")
    assert (recording.sample_rate_hz, recording.notes) == (250_000, ())


@pytest.mark.parametrize("stated", [0, 4000, 10**6, 2**32 - 1])
def test_an_unfinished_size_is_read_to_the_end(stated, iq, encode, samples_of):
    Path("a.wav").write_bytes(wav_bytes((b"data", encode(iq, "<i2"), stated)))
    assert np.array_equal(samples_of("a.wav"), iq)
    assert "16,000 are there" in open_recordings("a.wav")[0].notes[0]


def test_a_size_that_wrapped_at_4_gib_is_unwrapped(iq, encode):
    Path("a.wav").write_bytes(wav_bytes((b"data", encode(iq, "<i2"))))
    os.truncate("a.wav", 44 + 16000 + 2**32)
    with Path("a.wav").open("ab") as file:
        file.write(b"LIST\x04\0\0\0INFO")
    assert len(open_recordings("a.wav")[0].segments[0].samples) == 4000 + 2**30


@pytest.mark.parametrize(
    "auxi",
    [
        struct.pack("<32xI128x", 7_100_000),
        '<?xml version="1.0"?><SDR-XML-Root><Definition RadioCenterFreq="7100000"/>'.encode("utf-16-le"),
    ],
)
def test_auxi_gives_the_centre_and_other_chunks_are_not_samples(auxi, iq, encode, samples_of):
    chunks = (b"odd ", b"abc"), (b"auxi", auxi), (b"data", encode(iq, "<i2")), (b"LIST", bytes(40))
    Path("a_1MHz.wav").write_bytes(wav_bytes(*chunks))
    assert np.array_equal(samples_of("a_1MHz.wav"), iq)
    assert open_recordings("a_1MHz.wav")[0].segments[0].centre_hz == 7.1e6


def test_a_kiwisdrs_chunks_are_joined(iq, encode):
    pairs = [((b"kiwi", bytes(10)), (b"data", encode(part, "<i2"))) for part in np.split(iq, 8)]
    Path("a.wav").write_bytes(wav_bytes(*(chunk for pair in pairs for chunk in pair)))
    (segment,) = open_recordings("a.wav")[0].segments
    assert np.array_equal(segment.samples[:], iq) and np.array_equal(segment.samples[499:1501], iq[499:1501])


def sound(seed):
    """Noise between 300 and 3,000 Hz, at 48 kS/s."""
    spectrum = np.zeros(4801, complex)
    spectrum[60:600] = np.random.default_rng(seed).normal(size=1080).view(complex)
    return 20 * np.fft.irfft(spectrum)


@pytest.mark.parametrize(
    ("name", "channels"),
    [
        ("mono.wav", [sound(0)]),
        ("copy.wav", [sound(0), sound(0)]),
        ("panned.wav", [sound(0), 0.4 * sound(0)]),
        ("inverted.wav", [0.2 * sound(0) + 0.1, -sound(0)]),
        ("left.wav", [sound(0), 0 * sound(0)]),
        ("stereo.wav", [sound(0), sound(0) + 0.5 * sound(1)]),
        ("SDRSharp_20240131_120000Z_1000Hz_AF.wav", [sound(0), sound(1)]),
        ("audio_145000000Hz_12-00-00_31-01-2024.wav", [sound(0), sound(1)]),
    ],
)
def test_audio_is_refused_as_such(name, channels, refusal):
    soundfile.write(name, np.transpose(channels), 48000)
    assert "audio" in refusal(name) and "record the receiver's IQ" in refusal(name, format="cs16")


@pytest.mark.parametrize("axis", [1, 1 + 1j, 1j, 1 - 0.4j])
def test_a_real_baseband_is_iq_but_sound_is_not(axis):
    bits = np.repeat(np.random.default_rng(0).choice([-1.0, 1.0], 1200), 8)
    for baseband in (bits, bits + 1, 1 + sound(0)):
        assert len(from_array(baseband * complex(axis)).segments[0].samples) == 9600
    with pytest.raises(InputError, match="audio"):
        from_array((sound(0) * complex(axis)).view(float).reshape(-1, 2))


def test_what_declares_itself_complex_is_not_refused_for_resembling_audio(write_sigmf, samples_of):
    mono = (sound(0) / 8).astype("f4")
    for samples in (mono.view("c8"), mono * np.complex64(1 + 1j), mono.astype("c8")):
        samples.tofile("a.cf32")
        np.save("a.npy", samples)
        assert "resembles" in from_array(samples).notes[0]
        for path in ("a.cf32", "a.npy", write_sigmf("b", samples.tobytes(), sample_rate=1e7)):
            assert np.array_equal(samples_of(path), samples)


@pytest.mark.parametrize(
    ("name", "centre_hz"),
    [
        ("a_10489750000Hz", 10_489_750_000),
        ("a_10489.7MHz", 10_489_700_000),
        ("a_10489.76MHz", 10_489_750_000),
    ],
)
def test_the_name_gives_what_a_32_bit_centre_cannot(name, centre_hz, iq, encode):
    auxi = bytes(32) + (10_489_750_000 % 2**32).to_bytes(4, "little")
    Path(f"{name}.wav").write_bytes(wav_bytes((b"auxi", auxi), (b"data", encode(iq, "<i2"))))
    assert open_recordings(f"{name}.wav")[0].segments[0].centre_hz == centre_hz


def test_noisy_bpsk_at_0_hz_in_a_wav_file_is_iq(samples_of):
    rng = np.random.default_rng(0)
    bits = np.repeat(rng.choice([-0.5, 0.5], 1200), 8)
    soundfile.write("a.wav", np.transpose([bits, 0 * bits]) + rng.normal(0, 0.01, (9600, 2)), 48000)
    np.testing.assert_allclose(samples_of("a.wav"), bits, atol=0.1)


@pytest.mark.parametrize("format", [None, "cs16"])
@pytest.mark.parametrize("seed", range(3))
def test_raw_mono_audio_is_refused_and_never_advised_as_iq(format, seed, refusal):
    hiss = np.random.default_rng(seed).normal(0, 0.02 * seed, 9600)
    (8000 * (sound(seed) + hiss)).astype("<i2").tofile("demod.raw")
    message = refusal("demod.raw", format=format)
    assert "mono audio" in message and "--format" not in message


def test_iq_of_any_width_offset_and_axis_is_not_taken_for_mono():
    rng = np.random.default_rng(0)
    for _ in range(200):
        hold, length = rng.choice([1, 2, 8, 64]), rng.choice([300, 3000])
        bits = np.repeat(rng.choice([-1.0, 1.0], length), hold)[:length]
        turns = rng.random() + rng.choice([0, 1e-4, 1e-2, 0.5]) * rng.normal() * np.arange(length)
        iq = bits * np.exp(2j * np.pi * turns) + rng.normal(0, 0.03, 2 * length).view(complex)
        assert len(from_array(iq).segments[0].samples) == length
