"""Attack a model of tuned signals in three independent ways, and count what stays right.

The frames are from 12 dB SNR: generated like the shipped model's, or with --captures tuned from the
strongest signal of each file in that folder's ``labels.csv`` (columns file, format, sample_rate_hz and
label). One attack aims at the class, and another at the family's summed posterior. A frame counts as right
under an attack only if it is right when clean.
"""

import csv
import time
from functools import partial
from pathlib import Path

import click
import numpy as np
import torch

import rfgrn
from rfgrn import attacks
from rfgrn.attacks.model import outputs
from rfgrn.data.captures.open import open_recordings
from rfgrn.data.noise import padded
from rfgrn.data.randomised import randomised_frames
from rfgrn.radio.detection import find_signals
from rfgrn.radio.names import match_class
from rfgrn.radio.synthesis.emitters import EMITTERS
from rfgrn.radio.tuning import FRAME_LENGTH, cut_frames
from rfgrn.sweep.budgets import for_bursts
from rfgrn.sweep.cells import Families
from rfgrn.sweep.statistics import accuracy

WEAKEST_DB = 12


def generated(classes, count, seed):
    """Frames and class numbers, with the classes taking turns."""
    known = [name for name in classes if name in EMITTERS]
    for place, name in enumerate(known):
        share = len(range(place, count, len(known)))
        frames, snr_db = randomised_frames(name, 3 * share + 8, seed)
        yield from ((frame, classes.index(name)) for frame in frames[snr_db >= WEAKEST_DB][:share])


def tuned(classes, count, seed, folder):
    """The middle frame of each capture's strongest signal, if that is strong enough and of a known class."""
    with (folder / "labels.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    for row in np.random.default_rng(seed).permutation(rows):
        if count and (name := match_class(row["label"], classes)):
            rate_hz = float(row["sample_rate_hz"] or 0) or None
            (recording,) = open_recordings(
                folder / row["file"], format=row["format"] or None, rate_hz=rate_hz
            )
            samples = recording.segments[0].samples
            box = max(find_signals(samples), key=lambda box: box.snr_db, default=None)
            if box and box.snr_db >= WEAKEST_DB:
                (frame,) = cut_frames(samples, box, length=FRAME_LENGTH, most=1)
                count -= 1
                yield padded(frame, FRAME_LENGTH), classes.index(name)


def report(model, x, y, psr_db, steps, restarts, queries, seed):
    """A line for each attack, with the frames that it alone fools, and one for the worst case."""
    budget = for_bursts(partial(attacks.Budget.psr, psr_db=psr_db), x)
    clean = outputs(model, x).argmax(1) == y
    right, seconds = {}, {}

    def attacked(title, attack, **options):
        started, perturbed = time.process_time(), x.clone()
        if clean.any():
            perturbed[clean] = attack(model, x[clean], y[clean], budget[clean], seed=seed, **options)
        right[title] = outputs(model, perturbed).argmax(1) == y
        seconds[title] = time.process_time() - started
        return perturbed

    attacked("white-box PGD", attacks.pgd, steps=steps, restarts=restarts)
    attacked("from a smooth surrogate", attacks.smoothed_transfer, steps=steps)
    if queries:
        found = attacked("gradient-free", attacks.structured, queries=queries)
        attacked("gradient-free, then PGD", attacks.pgd, steps=steps, restarts=0, start=found[clean])

    def line(title, correct, more=""):
        _, value, low, high = accuracy(correct.numpy())
        print(f"  {title:<26}{value:.3f} ({low:.2f} to {high:.2f}){more}", flush=True)

    line("clean", clean)
    for title, correct in right.items():
        beyond = int((right["white-box PGD"] & ~correct).sum())
        line(
            title,
            correct,
            f"  {seconds[title]:4.0f} s" + f", fools {beyond} that PGD does not" * bool(beyond),
        )
    line("worst case", torch.stack([clean, *right.values()]).all(0))


@click.command(help=__doc__)
@click.argument("model_path", required=False)
@click.option("--captures", type=Path, help="A folder of labelled captures.")
@click.option("--frames", type=click.IntRange(1), default=136, show_default=True)
@click.option("--steps", type=click.IntRange(1), default=20, show_default=True)
@click.option("--restarts", type=click.IntRange(0), default=2, show_default=True)
@click.option("--queries", type=click.IntRange(0), default=200, show_default=True, help="0 leaves it out.")
@click.option("--class-psr", default=-30.0, show_default=True)
@click.option("--family-psr", default=-20.0, show_default=True)
@click.option("--seed", default=1000, show_default=True, help="Use one that the model was not trained with.")
def main(model_path, captures, frames, class_psr, family_psr, seed, **effort):
    grn = rfgrn.load_model(model_path)
    model, classes = grn.as_torch().cpu(), list(map(str, grn.classes_))
    examples = list(tuned(classes, frames, seed, captures) if captures else generated(classes, frames, seed))
    if not examples:
        raise click.ClickException(f"there is no signal of the model's classes from {WEAKEST_DB} dB SNR")
    x, y = (torch.tensor(np.array(column)) for column in zip(*examples, strict=True))
    families = Families(model, classes)
    print(f"Class at {class_psr:g} dB PSR, {len(x)} frames")
    report(model, x.float(), y, class_psr, seed=seed, **effort)
    print(f"Family at {family_psr:g} dB PSR")
    report(families, x.float(), torch.tensor(families.of_class)[y], family_psr, seed=seed, **effort)


if __name__ == "__main__":
    main()
