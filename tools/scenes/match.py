"""Hold scores against the scenes' truth: rfgrn score FOLDER --json | python -m tools.scenes.match"""

import json
import sys
from pathlib import Path


def overlap(true, row):
    """Their shared part of the time, or 0 if the row is in another band or far too wide."""
    ends = [one["start_s"] + one["duration_s"] for one in (true, row)]
    shared = min(ends) - max(true["start_s"], row["start_s"])
    in_band = abs(row["offset_hz"] - true["offset_hz"]) < true["bandwidth_hz"] / 2
    in_band &= row["bandwidth_hz"] < 2.5 * true["bandwidth_hz"]
    return in_band * shared / (max(ends) - min(true["start_s"], row["start_s"]))


def pairs(truth, rows):
    """Each transmission with its own row, where one shares over half of its time."""
    free, found = list(rows), []
    for true in truth:
        row = max(free, key=lambda row: overlap(true, row), default=None)
        if row and overlap(true, row) > 0.5:
            free.remove(row)
            found.append((true, row))
    return found


def figures(truth, rows):
    """Recall, precision, and the share of transmissions that are found and given the right family."""
    found = pairs(truth, rows)
    named = sum(row["family"] in true["family"].split() for true, row in found)
    return len(found) / len(truth), len(found) / max(len(rows), 1), named / len(truth)


if __name__ == "__main__":
    print(f"{'scene':24} recall precision named")
    for result in map(json.loads, sys.stdin):
        path = Path(result["file"]).with_suffix(".json")
        print(
            f"{path.stem:24}",
            *(f"{value:7.2f}" for value in figures(json.loads(path.read_text()), result["signals"])),
        )
