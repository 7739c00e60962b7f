"""Score model files on the frames of a data set that they have not seen, one table row each.

python -m tools.quality.models DATA MODEL...
"""

from pathlib import Path

import click
import numpy as np
from sklearn.metrics import roc_auc_score

import rfgrn
from rfgrn.sweep.selection import select_test_frames
from rfgrn.sweep.settings import WORST, Settings
from rfgrn.sweep.statistics import calibration_error
from tools.quality.unknown_signals import SIGNALS, unknown_frames

UNKNOWN_FRAMES = 1000


def accuracy_and_calibration(model, test, attack_frames):
    clean = rfgrn.run_sweep(test, {"": model}, Settings((), (-20,), attack_frames=1, certify_frames=0))
    (scored,), (_, strong) = clean.models, clean.strongest
    correct = scored.outcome().correct
    errors = [calibration_error(scored.confidence[band], correct[band]) for band in clean.bands.values()]
    settings = Settings(("fgsm", "pgd"), (-20, -15), attack_frames=attack_frames, certify_frames=0)
    (attacked,) = rfgrn.run_sweep(test.subset(np.flatnonzero(strong)), {"": model}, settings).models
    return {
        "clean": f"{correct.mean():.3f} / {correct[strong].mean():.3f}",
        **{f"{psr:g} dB": f"{attacked.outcome(WORST, psr).correct.mean():.3f}" for psr in settings.psr_db},
        "ECE by band": " ".join(f"{error:.3f}" for error in errors),
    }


def unknown_auroc(model, test):
    """Strong unknown frames against strong known ones, then against known ones at every SNR."""
    score = (
        model.score_samples if model.model_.recipe.head == "map" else lambda x: model.predict_proba(x).max(1)
    )
    rng, strong, known = np.random.default_rng(0), test.snr_db >= 10, score(test.x[:])
    snr_db = rng.choice(test.snr_db[strong], UNKNOWN_FRAMES)
    strange = [score(unknown_frames(name, snr_db, test.x.shape[2], rng)) for name in SIGNALS]
    row = {}
    for title, usual in (("AUROC, strong", known[strong]), ("AUROC, any SNR", known)):
        areas = [roc_auc_score(np.arange(len(usual) + len(s)) < len(usual), np.r_[usual, s]) for s in strange]
        row[title] = f"{np.mean(areas):.3f} ({' '.join(f'{area:.2f}' for area in areas)})"
    return row


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.argument("models", type=Path, nargs=-1, required=True)
@click.option("--attack-frames", default=2200, help="Frames from 10 dB up for FGSM and PGD.")
def main(data, models, attack_frames):
    dataset = rfgrn.load_dataset(data)
    for number, path in enumerate(models):
        model = rfgrn.load_model(path, device="cpu")
        test = dataset.subset(select_test_frames(dataset, {path.stem: model.model_}).test)
        row = accuracy_and_calibration(model, test, attack_frames) | unknown_auroc(model, test)
        if not number:
            print(" | ".join(["model", *row]))
        print(" | ".join([path.stem, *row.values()]), flush=True)


if __name__ == "__main__":
    main()
