"""Measure the grouping of signals into emitters: ``python -m tools.quality.emitters COMMAND``."""

import json
import time
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from sklearn.metrics import adjusted_rand_score

import rfgrn
from rfgrn.score.emitters.summary import with_emitters
from tools.scenes import bands
from tools.scenes import waveforms as w
from tools.scenes.match import pairs

RATE_HZ = 250e3


def packet(scene, name, start_s, offset_hz, snr_db, *, sps=25, symbols=150, index=1.0):
    """A burst of GFSK, made at `RATE_HZ`."""
    wave, width = w.fsk(w.levels(scene.rng, symbols), sps, index, 0.5), (0.6 + index) * RATE_HZ / sps
    scene.add(wave, RATE_HZ, start_s, offset_hz, width, snr_db, "fsk", name)


def shared_channel(rng):
    """Pairs of sensors on one channel, which differ only in symbol rate, in period, or in level."""
    scene = bands.Scene(rng, RATE_HZ, 6, 868e6)
    sensors = [
        (-70e3, 0.50, 20, 25), (-70e3, 0.50, 20, 32), (20e3, 0.43, 18, 25), (20e3, 0.61, 18, 25),
        (80e3, 0.55, 14, 20), (80e3, 0.55, 24, 20),
    ]  # fmt: skip
    for number, (offset, period, snr, sps) in enumerate(sensors):
        for start in np.arange(rng.uniform(0, 0.15) + 0.2 * (number % 2), 5.9, period):
            packet(scene, f"sensor {number}", start, offset, snr + rng.normal(0, 0.7), sps=sps)
    return scene


def one_model(rng):
    """Six sensors of one model, each on its own channel, with its own clock and level."""
    scene = bands.Scene(rng, RATE_HZ, 5, 433.92e6)
    for number, offset in enumerate(np.linspace(-100e3, 100e3, 6)):
        period, snr = rng.uniform(0.5, 0.9), rng.uniform(12, 30)
        for start in np.arange(rng.uniform(0, period), 4.9, period):
            packet(scene, f"sensor {number}", start, offset, snr + rng.normal(0, 1))
    return scene


def two_hoppers(rng):
    """Two hoppers of one model on the same channels. Each channel fades by its own amount."""
    scene = bands.Scene(rng, 1e6, 2, 915e6)
    for name, step, snr in (("near", 0.031, 28), ("far", 0.043, 15)):
        fades = rng.normal(0, 1.5, 20)
        for start in np.arange(rng.uniform(0, step), 1.98, step):
            channel = rng.integers(20)
            packet(scene, name, start, 40e3 * channel - 380e3, snr + fades[channel], sps=20)
    return scene


def gateway(rng):
    """LoRa nodes that send at random times, each on any of four channels."""
    scene = bands.Scene(rng, 1e6, 4, 868e6)
    for name, factor, snr in (("door", 7, 26), ("tank", 7, 12), ("gate", 9, 18)):
        start = rng.uniform(0, 0.3)
        while start < 3.8:
            wave, offset = w.lora(rng, factor, 24), 200e3 * rng.integers(4) - 300e3
            scene.add(wave, 250e3, start, offset, 125e3, snr + rng.normal(0, 1), "chirp", name)
            start += 0.15 + rng.exponential(0.2)
    return scene


def time_slots(rng):
    """Three stations in the slots of one carrier, and a satellite whose bursts drift by twice their width."""
    scene = bands.Scene(rng, RATE_HZ, 3, 390e6)
    for slot, snr in enumerate(rng.permutation([13, 21, 29])):
        for start in np.arange(0.02 * slot, 2.9, 0.08):
            if rng.random() < 0.7:
                wave = w.linear(rng, "QPSK", 280, 10, 0.35)
                scene.add(wave, RATE_HZ, start, -60e3, 28e3, snr + rng.normal(0, 0.7), "psk", f"slot {slot}")
    for start in np.arange(0.05, 2.9, 0.15):
        packet(scene, "satellite", start, 50e3 + 16e3 * np.tanh(1.5 - start), 22 - 5 * abs(start - 1.5))
    return scene


KINDS = {
    make.__name__: make
    for make in (bands.ism, bands.sensors, shared_channel, one_model, two_hoppers, gateway, time_slots)
}


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("folder", type=Path)
@click.argument("seeds", type=int, nargs=-1, required=True)
def make(folder, seeds):
    """Write scenes whose truth names emitters."""
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        for name, kind in KINDS.items():
            kind(np.random.default_rng(seed)).save(folder / f"{name}-{seed}")


@main.command()
@click.argument("results", type=click.File(), default="-")
def rand(results):
    """Hold the lines of `rfgrn score FOLDER --json` against the truth, over the transmissions found."""
    print(f"{'scene':22} {'sent':>5} {'found':>5} {'true':>5} {'given':>5}  adjusted Rand index")
    for result in map(json.loads, results):
        path = Path(result["file"]).with_suffix(".json")
        truth = [true for true in json.loads(path.read_text()) if true["emitter"]]
        if found := [(true["emitter"], row["emitter"]) for true, row in pairs(truth, result["signals"])]:
            names, numbers = zip(*found, strict=True)
            counts = len(truth), len(found), len(set(names)), len(set(numbers))
            print(
                f"{path.stem:22}", *(f"{n:5}" for n in counts), f" {adjusted_rand_score(names, numbers):.3f}"
            )


@main.command()
@click.argument("capture", type=Path)
def speed(capture):
    """Time the grouping of a capture's rows, repeated to 10,000 and to 100,000."""
    result = rfgrn.score_capture(capture)
    for count in (10_000, 100_000):
        copies = -(-count // len(result.signals))
        rows = [
            replace(row, start_sample=row.start_sample + copy * result.n_samples)
            for copy in range(copies)
            for row in result.signals
        ]
        longer = replace(result, signals=tuple(rows[:count]), n_samples=copies * result.n_samples)
        began = time.process_time()
        emitters = with_emitters(longer).emitters
        print(f"{count:,} rows, {len(emitters)} emitters: {time.process_time() - began:.2f} s")


if __name__ == "__main__":
    main()
