"""Write crowded bands with their truth.

Each is written as KIND-SEED.sigmf-data and -meta, and KIND-SEED.json lists its transmissions.
SNR is the power while on, over the noise in the stated bandwidth.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from scipy import fft, signal

from tools.scenes import waveforms as w


class Scene:
    def __init__(self, rng, rate_hz, seconds, centre_hz):
        self.rng, self.rate_hz, self.centre_hz, self.truth = rng, rate_hz, centre_hz, []
        self.x = rng.standard_normal(2 * int(rate_hz * seconds), np.float32).view(np.complex64) * np.float32(
            0.5**0.5
        )

    def add(self, wave, wave_hz, start_s, offset_hz, bandwidth_hz, snr_db, family, emitter=None, **known):
        """`known` holds what a scorer should report: a label, a symbol rate, a system and parameters."""
        first = int(start_s * self.rate_hz)
        wave = w.resample(wave.astype(np.complex64), wave_hz, self.rate_hz)[: len(self.x) - first]
        power = abs(wave) ** 2
        power = power[power > 0.02 * power.max()].mean() if family == "ook-ask" else power.mean()
        gain = np.sqrt(10 ** (snr_db / 10) * bandwidth_hz / self.rate_hz / power) * 1j ** self.rng.uniform(
            0, 4
        )
        self.x[first : first + len(wave)] += gain * wave * w.tone(offset_hz, len(wave), self.rate_hz)
        self.truth.append(
            {
                "start_s": start_s,
                "duration_s": len(wave) / self.rate_hz,
                "offset_hz": offset_hz,
                "bandwidth_hz": bandwidth_hz,
            }
            | dict(snr_db=snr_db, family=family, emitter=emitter, **known)
        )

    def save(self, stem):
        """Through a receiver: an uneven passband, DC and an IQ image."""
        rng, f = self.rng, fft.fftfreq(len(self.x)).astype(np.float32)
        gain_db = np.interp(f, np.linspace(-0.5, 0.5, 5), rng.normal(0, 0.7, 5)) - 10 / (
            1 + np.exp((0.48 - abs(f)) / 0.008)
        )
        x = fft.ifft(fft.fft(self.x) * (10 ** (gain_db / 20)).astype(np.float32))
        x += np.complex64(0.002j) * x.conj() + np.complex64(0.3)
        np.round(x.view(np.float32) * (30_000 / abs(x).max())).astype("<i2").tofile(f"{stem}.sigmf-data")
        settings = {"core:datatype": "ci16_le", "core:sample_rate": self.rate_hz, "core:version": "1.2.0"}
        capture = {
            "core:sample_start": 0,
            "core:frequency": self.centre_hz,
            "core:datetime": "2026-12-01T10:00:00Z",
        }
        Path(f"{stem}.sigmf-meta").write_text(
            json.dumps({"global": settings, "captures": [capture], "annotations": []})
        )
        Path(f"{stem}.json").write_text(json.dumps(self.truth, default=float))


def ism(rng):
    """Wi-Fi with acknowledgements, a Bluetooth LE hopper and 802.15.4, which collide at times."""
    scene, time = Scene(rng, 20e6, 0.25, 2437e6), 0.001
    wifi = {"system": "802.11", "subcarrier_spacing_hz": 312.5e3}
    while time < 0.245:
        n = int(rng.integers(20, 300))
        scene.add(w.ofdm(rng, n), 20e6, time, 0, 16.6e6, 25, "ofdm", "access point", **wifi)
        time += n * 4e-6 + 16e-6
        scene.add(w.ofdm(rng, 11), 20e6, time, 0, 16.6e6, 14, "ofdm", "station", **wifi)
        time += rng.exponential(0.008) + 1e-4
    for hop in range(32):
        burst, offset = w.fsk(w.levels(rng, 376), 20, 0.5, 0.5), 2e6 * (hop * 5 % 9 - 4)
        scene.add(
            burst,
            20e6,
            0.002 + hop * 0.0075,
            offset,
            1.1e6,
            22,
            "fsk",
            "headset",
            symbol_rate_hz=1e6,
            system="Bluetooth LE",
        )
    for packet in range(5):
        burst = w.fsk(w.levels(rng, 4000), 10, 0.5)  # half-sine OQPSK is MSK
        scene.add(
            burst,
            20e6,
            0.013 + packet * 0.05,
            3e6,
            2.4e6,
            18,
            "fsk psk",
            "lamp",
            symbol_rate_hz=2e6,
            system="802.15.4",
        )
    return scene


def land_mobile(rng):
    """Twenty 12.5 kHz channels of voice and 4FSK, over 40 dB."""
    scene = Scene(rng, 480e3, 8, 160e6)
    for i, channel in enumerate(rng.choice(np.r_[-16:0, 1:17], 20, replace=False)):
        seconds = float(rng.choice([2, 3, 5, 8]))
        make, family, known = [
            (w.narrow_fm, "fm", {}),
            (w.c4fm, "fsk", {"label": "4FSK", "symbol_rate_hz": 4800, "levels": 4}),
            (w.am, "am", {}),
        ][i % 5 % 3]
        scene.add(
            make(rng, seconds),
            48e3,
            rng.uniform(0, 8 - seconds),
            channel * 12.5e3,
            8e3,
            rng.uniform(10, 50),
            family,
            **known,
        )
    return scene


def broadcast(rng):
    scene = Scene(rng, 4.8e6, 1, 98e6)
    for channel in rng.choice(np.arange(-10, 10), 12, replace=False):
        scene.add(
            w.broadcast_fm(rng, 1),
            480e3,
            0,
            channel * 200e3 + 100e3,
            180e3,
            rng.uniform(8, 40),
            "fm",
            system="FM broadcast",
        )
    return scene


def shortwave(rng):
    """SSB, Morse, RTTY, PSK31 and FT8: 50 Hz signals beside 2.6 kHz ones."""
    scene = Scene(rng, 48e3, 30, 14.07e6)

    def places(first, step, count):
        return [(first + step * (i + rng.uniform(0, 0.3)), rng.uniform(10, 32)) for i in range(count)]

    for offset, snr in places(-20e3, 4e3, 3):
        scene.add(
            w.ssb(rng, 20), 48e3, rng.uniform(0, 9), offset, 2600, snr, "am", label="AM-SSB", sideband="upper"
        )
    for offset, snr in places(-7e3, 500, 5):
        scene.add(
            w.morse(rng, 24, rng.uniform(16, 30)),
            8e3,
            rng.uniform(0, 3),
            offset,
            100,
            snr,
            "ook-ask",
            system="Morse",
        )
    for offset, snr in places(2e3, 800, 3):
        rtty = w.fsk(w.levels(rng, 1000), 176, 3.74)
        scene.add(
            rtty,
            8e3,
            rng.uniform(0, 6),
            offset,
            250,
            snr,
            "fsk",
            symbol_rate_hz=45.45,
            shift_hz=170,
            system="RTTY",
        )
    for offset, snr in places(6e3, 220, 4):
        psk31 = signal.upfirdn(np.hanning(513), w.levels(rng, 780), 256) + 0j
        scene.add(
            psk31,
            8e3,
            rng.uniform(0, 4),
            offset,
            50,
            snr,
            "psk",
            label="BPSK",
            symbol_rate_hz=31.25,
            system="PSK31",
        )
    for slot in (0.5, 15.5):
        for offset, snr in places(10e3, 230, 10):
            ft8 = w.fsk(w.levels(rng, 79, 8), 1280, 1, 2)
            scene.add(
                ft8,
                8e3,
                slot + rng.uniform(0, 0.5),
                offset,
                50,
                snr,
                "fsk",
                symbol_rate_hz=6.25,
                levels=8,
                system="FT8",
            )
    return scene


def transponder(rng):
    """Steady carriers that fill the band edge to edge."""
    scene, edge = Scene(rng, 8e6, 0.25, 1200e6), -3.5e6
    while True:
        label, snr = [("BPSK", 7), ("QPSK", 8), ("QPSK", 12), ("8PSK", 14), ("APSK16", 18)][rng.integers(5)]
        sps, roll_off = int(rng.choice([8, 10, 16, 32, 64])), float(rng.choice([0.1, 0.2, 0.25, 0.35]))
        baud = 8e6 / sps
        width = baud * (1.05 + roll_off)
        if edge + width > 3.6e6:
            return scene
        carrier, family = (
            w.linear(rng, label, 2e6 / sps, sps, roll_off),
            "qam" if label == "APSK16" else "psk",
        )
        scene.add(
            carrier,
            8e6,
            0,
            edge + width / 2,
            baud,
            snr + rng.uniform(0, 3),
            family,
            label=label,
            symbol_rate_hz=baud,
            roll_off=roll_off,
        )
        edge += width


def sensors(rng):
    """A 50-channel hopper, two periodic sensors and a remote."""
    scene, hops = Scene(rng, 2e6, 3, 915e6), rng.permutation(50)
    for i in range(145):
        burst = w.fsk(w.levels(rng, 250), 10, 1, 0.5)
        scene.add(
            burst,
            250e3,
            0.01 + i * 0.02,
            28e3 * hops[i % 50] - 742e3,
            40e3,
            20,
            "fsk",
            "hopper",
            symbol_rate_hz=25e3,
            shift_hz=25e3,
        )
    for name, offset, sps, period in (("meter", 800e3, 25, 0.5), ("tyre", -850e3, 50, 0.7)):
        for start in np.arange(rng.uniform(0, 0.3), 2.9, period):
            burst = w.fsk(w.levels(rng, 200), sps, 4)
            scene.add(
                burst,
                250e3,
                start,
                offset,
                1250e3 / sps,
                25,
                "fsk",
                name,
                symbol_rate_hz=250e3 / sps,
                shift_hz=1e6 / sps,
            )
    for start in (0.4, 1.3, 2.6):
        scene.add(
            w.pulse_width(rng, 48, 88),
            250e3,
            start,
            720e3,
            8e3,
            28,
            "ook-ask",
            "remote",
            coding="pulse-width",
        )
    return scene


def packed(rng):
    """A hundred QPSK channels that leave almost no noise in sight."""
    scene = Scene(rng, 1e6, 0.5, 450e6)
    for offset in (np.arange(100) - 49.5) * 9e3:
        carrier = w.linear(rng, "QPSK", 2500, 4, 0.35)
        scene.add(
            carrier,
            20e3,
            0,
            offset,
            6e3,
            rng.uniform(18, 28),
            "psk",
            label="QPSK",
            symbol_rate_hz=5e3,
            roll_off=0.35,
        )
    return scene


def airliners(rng):
    """A thousand Mode S messages a second, each 120 microseconds long and as wide as the capture."""
    scene, preamble = Scene(rng, 2e6, 1, 1090e6), [1, 0, 1, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0]
    for slot in range(1000):
        bits = rng.integers(2, size=112)
        message = np.r_[preamble, np.c_[bits, 1 - bits].ravel()] * w.tone(rng.normal(0, 40e3), 240, 2e6)
        scene.add(
            message,
            2e6,
            (slot + rng.uniform(0, 0.78)) / 1000,
            0,
            2e6,
            rng.uniform(12, 25),
            "pulse",
            system="ADS-B",
        )
    return scene


def weak(rng):
    """Two-second signals from -6 to 0 dB, which a waterfall shows to the eye."""
    scene = Scene(rng, 250e3, 3, 435e6)
    waves = [
        (w.linear(rng, "QPSK", 20_000, 5, 0.35), 50e3, 10e3, "psk"),
        (w.linear(rng, "BPSK", 20_000, 5, 0.35), 50e3, 10e3, "psk"),
        (w.fsk(w.levels(rng, 10_000), 10, 1), 50e3, 10e3, "fsk"),
        (w.narrow_fm(rng, 2), 48e3, 5e3, "fm"),
        (w.am(rng, 2), 48e3, 6e3, "am"),
        (w.lora(rng, 8, 140), 40e3, 20e3, "chirp"),
    ]
    for (wave, wave_hz, width, family), offset in zip(
        waves, rng.permutation([-95e3, -60e3, -25e3, 25e3, 60e3, 95e3]), strict=True
    ):
        scene.add(wave, wave_hz, rng.uniform(0.1, 0.9), offset, width, rng.uniform(-6, 0), family)
    return scene


KINDS = {
    make.__name__: make
    for make in (ism, land_mobile, broadcast, shortwave, transponder, packed, sensors, airliners, weak)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("seed", type=int)
    parser.add_argument("kinds", nargs="*", choices=KINDS, help="by default, all")
    settings = parser.parse_args()
    settings.folder.mkdir(parents=True, exist_ok=True)
    for name in settings.kinds or KINDS:
        KINDS[name](np.random.default_rng(settings.seed)).save(settings.folder / f"{name}-{settings.seed}")


if __name__ == "__main__":
    main()
