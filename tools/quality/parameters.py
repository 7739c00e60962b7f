"""Hold the measured parameters against the truth, and time the measuring.

Each FOLDER has scenes from `tools.scenes.bands`, or captures with a labels.csv. Every transmission of a scene
from 10 dB counts, even if it was not found or got another class. Of a capture, the strongest signal's symbol
rate counts, where the column symbol_rate_hz or symbol_rate states one.
"""

import csv
import json
import time
from collections import Counter, defaultdict
from pathlib import Path
from unittest import mock

import click

import rfgrn
from rfgrn.score.naming import classify
from tools.quality.naming import signals_of
from tools.scenes.match import pairs

LEAST_SNR_DB = 10
NOT_PARAMETERS = {"start_s", "duration_s", "offset_hz", "bandwidth_hz", "snr_db"}
NOT_PARAMETERS |= {"family", "label", "emitter", "system"}
SHARES = {"symbol_rate_hz": 0.01, "subcarrier_spacing_hz": 0.01}  # any other fraction may be 5% off
MARGINS = {"roll_off": 0.07}
CAPTURE_SHARE = 0.03
OUTCOMES = ("right", "wrong", "none")


def outcome(name, found, true, share=None):
    if found is None:
        return "none"
    if isinstance(true, str) or isinstance(found, int):
        return "right" if found == true else "wrong"
    allowed = MARGINS.get(name, (share or SHARES.get(name, 0.05)) * abs(true))
    return "right" if abs(found - true) <= allowed + 1e-9 else "wrong"


def scene_outcomes(path, model):
    truth = json.loads(path.with_suffix(".json").read_text())
    rows = rfgrn.score_capture(path, model=model).to_dict()["signals"]
    matched = {id(true): row for true, row in pairs(truth, rows)}
    for true in truth:
        row = matched.get(id(true))
        found = row["parameters"] | {"symbol_rate_hz": row["symbol_rate_hz"]} if row else {}
        for name in sorted(true.keys() - NOT_PARAMETERS) if true["snr_db"] >= LEAST_SNR_DB else ():
            case = f"{path.stem} at {true['start_s']:.3f} s, {row['label'] if row else 'not found'}"
            yield (
                name,
                outcome(name, found.get(name), true[name]),
                f"{case}: {found.get(name)} for {true[name]}",
            )


def capture_outcomes(folder, model):
    with (folder / "labels.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        name = "symbol_rate_hz" if "symbol_rate_hz" in row else "symbol_rate"
        if row.get(name):
            top = next(iter(signals_of(folder, row, model) or ()), None)
            found = top and getattr(top, name)
            case = f"{row['file']}, {top.label if top else 'not found'}: {found} for {row[name]}"
            yield "symbol rate", outcome(name, found, float(row[name]), CAPTURE_SHARE), case


def timed(function, seconds):
    def run(*arguments):
        start = time.thread_time()
        result = function(*arguments)
        seconds.append(time.thread_time() - start)
        return result

    return run


@click.command(help=__doc__)
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--model", "model_path", help="By default the shipped model.")
def main(folders, model_path):
    model, counts, seconds = rfgrn.load_model(model_path), defaultdict(Counter), []
    start = time.process_time()
    with mock.patch.object(classify, "measure", timed(classify.measure, seconds)):
        for folder in folders:
            jobs = [scene_outcomes(path, model) for path in sorted(folder.glob("*.sigmf-meta"))]
            for job in [capture_outcomes(folder, model)] if (folder / "labels.csv").exists() else jobs:
                for name, result, case in job:
                    counts[name][result] += 1
                    if result != "right":
                        print(f"  {name}, {result}: {case}")
    rest = time.process_time() - start - sum(seconds)
    print(f"{'parameter':24} count", *(f"{result:>6}" for result in OUTCOMES))
    for name, count in sorted(counts.items()):
        print(
            f"{name:24} {count.total():5}", *(f"{count[result] / count.total():6.1%}" for result in OUTCOMES)
        )
    print(f"Measuring adds {sum(seconds) / rest:.0%} to scoring's processor time.")


if __name__ == "__main__":
    main()
