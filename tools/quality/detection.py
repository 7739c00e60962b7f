"""Measure the signal detector: ``python -m tools.quality.detection COMMAND``."""

import csv
import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
from scipy import fft, signal

from rfgrn.data.captures.open import open_recordings
from rfgrn.data.captures.sample_format import find_format
from rfgrn.errors import InputError
from rfgrn.radio.box import Box, as_array, overlaps, wrap
from rfgrn.radio.detection import find_signals
from rfgrn.radio.dsp import complex_normal, phasor
from rfgrn.radio.scenes import generate_scene

RNG = np.random.default_rng(0)
FILE_LENGTHS = (1 << 10, 1 << 13, 1 << 16, 1 << 19, 1 << 22)
SNR_EDGES_DB = (-np.inf, -6, 0, 6, 12, 20, 35, np.inf)


def matches(truth: list[Box], rows: list[Box]) -> tuple[np.ndarray, np.ndarray]:
    """For each transmission, the place of its own row or -1, and how many rows lie mostly within it.

    A row is a transmission's own if the two share over half of their joint time, its middle lies in the
    transmission's band, and it is under 2.5 times as wide. A band holds 100 / duration at least.
    """
    sent, found, own = as_array(truth), as_array(rows), np.full(len(truth), -1)
    sent[:, 3] = np.maximum(sent[:, 3], np.minimum(100 / (sent[:, 1] - sent[:, 0]), 1))
    free, counts, durations = np.ones(len(rows), bool), np.zeros(len(truth), int), found[:, 1] - found[:, 0]
    for place, box in enumerate(sent):
        samples = overlaps(box, found)[0]
        in_band = (abs(wrap(found[:, 2] - box[2])) < box[3] / 2) & (found[:, 3] < 2.5 * box[3])
        share = free * in_band * samples / (durations + box[1] - box[0] - samples)
        counts[place] = np.sum(in_band & (samples > durations / 2) & (found[:, 3] > box[3] / 20))
        if share.max(initial=0) > 0.5:
            own[place] = share.argmax()
            free[own[place]] = False
    return own, counts


class Tally:
    """Transmissions and rows in groups, and the table of them. Each scene counts alike within a group."""

    def __init__(self) -> None:
        self._values = defaultdict(lambda: defaultdict(list))

    def add(self, truth: list[Box], rows: list[Box], group: Callable[[Box], str]) -> None:
        own, counts = matches(truth, rows)
        values = defaultdict(list)
        for sent, place, count in zip(truth, own, counts, strict=True):
            measured = {"recall": place >= 0} | ({"rows": count} if count else {})
            if place >= 0:
                row = rows[place]
                measured["edges"] = (
                    (abs(row.start - sent.start) + abs(row.stop - sent.stop)) / 2 * sent.bandwidth
                )
                measured["offset"] = abs(wrap(row.offset - sent.offset)) / sent.bandwidth
                if not row.snr_is_lower_bound:
                    measured["snr"] = abs(
                        row.snr_db + 10 * np.log10(row.bandwidth / sent.bandwidth) - sent.snr_db
                    )
            for name, value in measured.items():
                values[group(sent), name].append(value)
        owners = dict(zip(own, truth, strict=True))
        for place, row in enumerate(rows):
            values[group(owners.get(place, row)), "precision"].append(place in owners)
        for (key, name), some in values.items():
            self._values[key][name].append(
                np.median(some) if name in ("edges", "offset", "snr") else np.mean(some)
            )

    def print(self, title: str, order: list[str]) -> None:
        print(f"| {title} | Recall | Precision | Rows a transmission | Edge error, in 1 / bandwidth | "
              "Offset error, in bandwidths | SNR error, dB |")  # fmt: skip
        print("|---" * 7 + "|")
        for key in filter(self._values.__contains__, order):
            values = self._values[key]
            cells = [
                f"{np.mean(values[name]):.2f}" if values[name] else "-"
                for name in ("recall", "precision", "rows")
            ]
            cells += [
                f"{np.median(values[name]):.2f}" if values[name] else "-"
                for name in ("edges", "offset", "snr")
            ]
            print(f"| {key} | {' | '.join(cells)} |")


def snr_group(snr_db: float) -> str:
    place = np.searchsorted(SNR_EDGES_DB, snr_db, side="right")
    return f"{SNR_EDGES_DB[place - 1]:g} to {SNR_EDGES_DB[place]:g}"


def print_by_snr(pairs: list[tuple[list[Box], list[Box]]]) -> None:
    tally = Tally()
    for truth, rows in pairs:
        tally.add(truth, rows, lambda box: snr_group(box.snr_db))
    tally.print("SNR, dB", [snr_group(edge) for edge in SNR_EDGES_DB[:-1]])


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.option("--count", default=300, show_default=True)
@click.option("--seed", default=0, show_default=True)
def generated(count: int, seed: int) -> None:
    """Scenes from the generator that the detector learned from, with other seeds."""
    rng, pairs = np.random.default_rng(seed), []
    for _ in range(count):
        scene = generate_scene(int(2 ** rng.uniform(14, 20)), rng)
        pairs.append(([source.box for source in scene.transmissions], find_signals(scene.samples)))
    print_by_snr(pairs)


@main.command()
@click.argument("folders", nargs=-1, required=True, type=Path)
def scenes(folders: tuple[Path, ...]) -> None:
    """SigMF recordings named KIND-SEED, each with a .json list of its transmissions.

    Those have the keys start_s, duration_s, offset_hz, bandwidth_hz and snr_db.
    """
    tally, pairs, kinds = Tally(), [], []
    for path in sorted(path for folder in folders for path in folder.glob("*.sigmf-meta")):
        (recording,) = open_recordings(path)
        rate, kind = recording.sample_rate_hz, path.stem.rpartition("-")[0]
        truth = [
            Box(round(sent["start_s"] * rate), round((sent["start_s"] + sent["duration_s"]) * rate),
                sent["offset_hz"] / rate, sent["bandwidth_hz"] / rate, sent["snr_db"])
            for sent in json.loads(path.with_suffix(".json").read_text())
        ]  # fmt: skip
        pairs.append((truth, find_signals(recording.segments[0].samples)))
        tally.add(*pairs[-1], lambda _, kind=kind: kind)
        kinds.append(kind)
    tally.print("Kind", sorted(set(kinds)))
    print()
    print_by_snr(pairs)


def white(length: int) -> np.ndarray:
    return complex_normal(RNG, (1, length))[0]


def shaped(length: int, gain: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    return fft.ifft(fft.fft(white(length)) * gain(fft.fftfreq(length)).astype(np.float32))


def sloped(length: int) -> np.ndarray:
    return shaped(length, lambda f: 10 ** (RNG.uniform(-12, 12) * f / 20))


def filtered(length: int) -> np.ndarray:
    edge, order = RNG.uniform(0.25, 0.46), RNG.choice([4, 8, 40])
    return shaped(length, lambda f: (1 + (f / edge) ** (2 * order)) ** -0.5 + 10 ** RNG.uniform(-4, -1))


def with_dc(length: int) -> np.ndarray:
    corner = 10 ** RNG.uniform(-4, -2)
    skirt = shaped(length, lambda f: np.sqrt(1 + corner / (np.abs(f) + 1 / length)))
    return skirt + np.complex64(10 ** RNG.uniform(-1.5, 1.5) * 1j ** RNG.uniform(0, 4))


def quantised(length: int) -> np.ndarray:
    """Eight bits, with 0.5 to 2 steps of noise in each of I and Q, and a small offset."""
    parts = white(length).view(np.float32) * np.float32(2**0.5 * RNG.uniform(0.5, 2))
    return (np.floor(parts + np.float32(RNG.uniform(-0.5, 0.5))) + np.float32(0.5)).view(np.complex64)


def stepped(length: int) -> np.ndarray:
    """Up to eight gains within 20 dB."""
    edges = np.sort(RNG.integers(length, size=RNG.integers(1, 8)))
    gains = 10 ** RNG.uniform(0, 1, len(edges) + 1)
    return RNG.choice([white, filtered])(length) * np.repeat(gains, np.diff([0, *edges, length])).astype(
        np.float32
    )


def impulsive(length: int) -> np.ndarray:
    """One sample in 3,000 is up to 40 dB stronger."""
    iq, places = white(length), RNG.integers(length, size=length // 3000 + 1)
    iq[places] *= 10 ** RNG.uniform(0.5, 2, len(places)).astype(np.float32)
    return iq


NOISES = (white, sloped, filtered, with_dc, quantised, stepped, impulsive)


@main.command()
@click.option("--samples", default=7e8, show_default=True)
@click.option("--false-alarms", "rate", default=1.0, show_default=True)
def noise(samples: float, rate: float) -> None:
    """False rows in noise of several kinds. Short files get fewer of the samples, as they cost the most."""
    shares = np.array([0.002, 0.018, 0.13, 0.3, 0.55])
    counts = np.ceil(samples / len(NOISES) * shares / FILE_LENGTHS).astype(int)
    files = list(zip(counts, FILE_LENGTHS, strict=True))
    print("| Noise |", " | ".join(f"{count:,} of {length:,}" for count, length in files), "|")
    for make in NOISES:
        found = [
            sum(len(find_signals(make(length), false_alarms=rate)) for _ in range(count))
            for count, length in files
        ]
        print(f"| {make.__name__} |", " | ".join(map(str, found)), "|", flush=True)
    print(f"{len(NOISES) * int(counts @ FILE_LENGTHS):,} samples")


def padded(iq: np.ndarray) -> np.ndarray:
    """A quarter more on each side, of noise at the median level of the capture's waterfall."""
    level = np.median(abs(signal.stft(iq, nperseg=256, return_onesided=False, scaling="psd")[2]))
    before, after = complex_normal(RNG, (2, len(iq) // 4)) * np.float32(level / np.log(2) ** 0.5)
    return np.concatenate([before, iq, after])


CHANGES = {
    "trimmed": lambda iq: iq[7:-5],
    "shifted": lambda iq: iq * phasor(2 * np.pi * (0.013 * np.arange(len(iq)) % 1)),
    "padded": padded,
    "doubled": lambda iq: np.tile(iq, 2),
    "resampled": lambda iq: signal.resample_poly(iq, 2, 1),
}


def changes_in(iq: np.ndarray) -> dict[str, bool]:
    """Whether each change alters the count. Doubling doubles it, less any rows that join at the seam."""
    rows, changed = find_signals(iq), {}
    at_ends = sum(row.start < 0.05 * len(iq) for row in rows), sum(row.stop > 0.95 * len(iq) for row in rows)
    for name, change in CHANGES.items():
        count = len(find_signals(change(iq).astype(np.complex64)))
        changed[name] = (
            not 0 <= 2 * len(rows) - count <= min(at_ends) if name == "doubled" else count != len(rows)
        )
    return changed


@main.command()
@click.argument("folders", nargs=-1, required=True, type=Path)
def stability(folders: tuple[Path, ...]) -> None:
    """How often a harmless change alters the number of rows, on the captures that labels.csv lists."""
    outcomes = []
    for folder in folders:
        for row in csv.DictReader((folder / "labels.csv").read_text().splitlines()):
            try:
                given = row["format"] if find_format(row["format"]) else None
                samples = open_recordings(folder / row["file"], format=given)[0].segments[0].samples
            except InputError:
                continue
            outcomes.append(changes_in(np.array(samples[:])))
    for name in CHANGES:
        print(f"{name}: {sum(outcome[name] for outcome in outcomes)} of {len(outcomes)}")


if __name__ == "__main__":
    main()
