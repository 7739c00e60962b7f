"""Score a folder of labelled captures, and count what is right.

Its ``labels.csv`` has the columns file, format and sample_rate_hz, and family (one or more, "noise"
or "not-iq") or label (one or more) or both. A column symbol_rate, in symbols a sample, is checked too.
Every miss is listed. Files of the family "mixed" have no one answer, and are left out.
"""

import csv
from pathlib import Path

import click
import numpy as np

import rfgrn
from rfgrn.data.captures.sample_format import find_format
from rfgrn.radio.names import family

CONFIDENT = 0.9


def signals_of(folder, row, model):
    """The strongest first; None if the file is refused."""
    kind = row["format"].removesuffix("-gz")
    try:
        result = rfgrn.score_capture(
            folder / row["file"],
            model=model,
            format=kind if find_format(kind) else None,
            rate_hz=float(row["sample_rate_hz"] or 0) or None,
        )
    except rfgrn.InputError:
        return None
    return sorted(result.signals, key=lambda signal: -signal.snr_db)


def report(title, outcomes):
    if outcomes:
        print(f"{title}: {sum(outcomes)} of {len(outcomes)} ({np.mean(outcomes):.1%})")


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("--model", "model_path", help="By default the shipped model.")
def main(folder, model_path):
    model = rfgrn.load_model(model_path)
    families, classes, rates, strongest_wrong, any_wrong, strays, calibration = ([] for _ in range(7))
    with (folder / "labels.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row.get("family") != "mixed"]
    for row in rows:
        truth, signals = row.get("family") or family(row["label"]), signals_of(folder, row, model)
        top = signals[0] if signals else None
        allowed = truth.split()
        families.append((top.family if top else "not-iq" if signals is None else "noise") in allowed)
        strays += [found.family not in allowed for found in signals or ()]
        wrong = [found.family not in allowed and found.confidence > CONFIDENT for found in signals or ()]
        strongest_wrong += wrong[:1]
        any_wrong += wrong
        if labels := row.get("label", "").split():
            if "2FSK" in labels:  # sources seldom say whether it is filtered
                labels += ["CPFSK", "GFSK"]
            classes.append(bool(top) and top.label in labels)
            if top and top.confidence:
                calibration.append((top.confidence, top.label in labels + allowed))
        if row.get("symbol_rate"):
            rates.append(bool(top) and abs((top.symbol_rate or 0) / float(row["symbol_rate"]) - 1) < 0.01)
        if not families[-1] or (labels and not classes[-1]):
            print(
                f"  {row['file']}: {row.get('label') or truth} is",
                top and f"{top.label} {top.confidence:.2f}",
            )

    report("Strongest signal's family right, or noise empty, or audio refused", families)
    report("Strongest signal's class right", classes)
    report("Symbol rate within 1%", rates)
    report(f"Strongest signals of another family, with confidence over {CONFIDENT}", strongest_wrong)
    report("All signals of another family than their file's", strays)
    report(f"All signals of another family than their file's, with confidence over {CONFIDENT}", any_wrong)
    for low, high in [(0, 0.7), (0.7, 0.9), (0.9, 0.99), (0.99, 1)]:
        report(f"Right at confidence {low} to {high}", [right for p, right in calibration if low < p <= high])


if __name__ == "__main__":
    main()
