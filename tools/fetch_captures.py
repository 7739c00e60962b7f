"""Fetch the public captures that tools/captures.csv lists, check each one, and write their labels.

The files belong to others, and several have no licence or a non-commercial one. The list gives each one's
credit and licence. A second run fetches only what is missing.
"""

import argparse
import csv
import hashlib
import sys
from collections import defaultdict
from http.client import HTTPException
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

from rfgrn.files import atomic_write

MANIFEST = Path(__file__).with_name("captures.csv")
SERVER = "https://raw.githubusercontent.com"
TIMEOUT_S = 60

type Row = dict[str, str]


def read_manifest(path: Path) -> list[Row]:
    """A row for each file. Metadata files, which go with a capture, have no `format` and no labels."""
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def is_intact(content: bytes, row: Row) -> bool:
    return hashlib.sha256(content).hexdigest() == row["sha256"]


def fetch(row: Row, folder: Path, server: str | None) -> str | None:
    """Make sure that one file is in `folder`, or say why it is not. With no `server`, only check it."""
    path = folder / row["file"]
    if path.exists():
        return None if is_intact(path.read_bytes(), row) else "differs from the list; delete it to fetch it"
    if server is None:
        return "is missing"
    url = "/".join([server, row["repository"], row["commit"] or "HEAD", quote(row["path"])])
    try:
        with urlopen(url, timeout=TIMEOUT_S) as response:
            content = response.read(int(row["bytes"]) + 1)
    except (OSError, HTTPException) as error:
        return f"was not fetched from {url} ({error})"
    if not is_intact(content, row):
        return f"was not kept, because {url} has another checksum"
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(content)
    return None


def write_labels(rows: list[Row], folder: Path) -> None:
    """A ``labels.csv`` in each top folder, as `tools.quality.naming` reads it, without empty columns."""
    sets = defaultdict(list)
    for row in rows:
        if row["format"]:
            name, _, within = row["file"].partition("/")
            sets[name].append(row | {"file": within})
    for name, captures in sets.items():
        columns = [column for column in captures[0] if any(row[column] for row in captures)]
        with (folder / name / "labels.csv").open("w", newline="", encoding="utf-8") as file:
            table = csv.DictWriter(file, columns, extrasaction="ignore")
            table.writeheader()
            table.writerows(captures)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--check", action="store_true", help="only check the files that are there")
    parser.add_argument("--server", default=SERVER, help="serves /OWNER/REPOSITORY/COMMIT/PATH")
    parser.add_argument("--manifest", type=Path, default=MANIFEST)
    settings = parser.parse_args(arguments)

    rows, intact = read_manifest(settings.manifest), []
    for row in rows:
        if fault := fetch(row, settings.folder, None if settings.check else settings.server):
            print(row["file"], fault, file=sys.stderr)
        else:
            intact.append(row)
    if not settings.check:
        write_labels(intact, settings.folder)
    print(f"{len(intact)} of {len(rows)} files are in {settings.folder} with the right checksum")
    return int(len(intact) < len(rows))


if __name__ == "__main__":
    sys.exit(main())
