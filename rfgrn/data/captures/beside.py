"""Finding the files that belong with another."""

import os
from pathlib import Path


def with_ending(base: Path, suffix: str) -> Path | None:
    """The file whose name is `base` and then `suffix`, in lower or upper case, if there is one."""
    paths = (Path(f"{base}{ending}") for ending in (suffix, suffix.upper()))
    return next(filter(os.path.isfile, paths), None)  # unlike Path.is_file, False for too long a name
