"""Fine-tune the shipped model on three recordings of each made-up device, and add a device from one.

Run as ``python -m tools.quality.teaching [--seed N]``. The test captures have other
offsets, clocks and SNRs, and half of them an echo and clipping, which no training capture has.
"""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import click
import numpy as np
import soxr

import rfgrn
from rfgrn.data.randomised import randomised_frames
from rfgrn.radio.synthesis.emitters import EMITTERS
from rfgrn.score.pooling import FALSE_ALARM
from tools.made_up import capture, write_capture

KIN = {
    "remote": ["OOK", "pulse"],
    "doorbell": ["OOK", "pulse"],
    "sensor": ["CPFSK", "GFSK"],
    "pager": ["4FSK"],
    "modem": ["QPSK"],
}


def write_lessons(folder: Path, devices: Iterable[str], seed: int) -> None:
    """A folder of three recordings for each device."""
    for device in devices:
        for take, snr_db in enumerate((20, 25, 30)):
            write_capture(folder / device / f"{take}.cf32", device, seed + take, snr_db=snr_db)


def write_exam(folder: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    for device in KIN:
        (folder / device).mkdir(parents=True)
        for take, snr_db in enumerate(np.linspace(8, 35, 24)):
            iq = capture(device, seed + 100 + take, snr_db=snr_db, bursts=1)[0]
            if take % 2:
                iq += 0.3 * 1j ** rng.uniform(0, 4) * np.roll(iq, rng.integers(1, 5))
            parts = soxr.resample(iq.view(np.float32).reshape(-1, 2), 1, rng.uniform(0.97, 1.03))
            limit = np.quantile(np.abs(parts), 0.98) if take % 2 else np.inf
            parts.clip(-limit, limit).tofile(folder / device / f"{take}.cf32")


@click.command(help=__doc__)
@click.option("--seed", default=0, show_default=True)
def main(seed: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_lessons(folder / "lessons", KIN, seed)
        write_exam(folder / "exam", seed)
        lessons, exam = rfgrn.load_dataset(folder / "lessons"), rfgrn.load_dataset(folder / "exam")
    drawn = [
        randomised_frames(name, 100 if name in ("OOK", "CPFSK") else 20, seed + 1000) for name in EMITTERS
    ]
    strong = np.concatenate([snr_db for _, snr_db in drawn]) >= 10
    others = np.concatenate([x for x, _ in drawn])[strong]
    names = np.repeat(list(EMITTERS), [len(x) for x, _ in drawn])[strong]

    model = rfgrn.load_model(device="cpu").fine_tune(lessons)
    print(f"Fine-tuning on {len(lessons)} frames")
    answers = model.predict(exam.x, false_alarm=FALSE_ALARM)
    right, doubted = np.mean(answers == exam.labels), np.mean(answers == "unknown")
    print(f"  of {len(exam)} frames: {right:.0%} right, {doubted:.0%} unknown")
    strangers = others[~np.isin(names, np.concatenate(list(KIN.values())))]
    unknown = model.predict(strangers, false_alarm=FALSE_ALARM) == "unknown"
    print(f"  of {len(strangers)} frames of other modulations: {unknown.mean():.0%} unknown", flush=True)

    for device in ("remote", "sensor"):
        own = lessons.labels == device
        one = lessons.subset(np.flatnonzero(lessons.groups == np.median(lessons.groups[own]).round()))
        model = rfgrn.load_model(device="cpu").add_classes(one)
        print(f"Adding the {device} from {len(one)} frames")
        claimed, taken = model.predict(exam.x) == device, model.predict(others) == device
        kin = np.isin(names, KIN[device])
        shares = {name: claimed[exam.labels == name] for name in KIN}
        shares |= {" and ".join(KIN[device]): taken[kin], "other modulations": taken[~kin]}
        print("  named so:", ", ".join(f"{k} {v.sum()}/{len(v)}" for k, v in shares.items()), flush=True)


if __name__ == "__main__":
    main()
