"""Interleaved I and Q with no header."""

import re
from pathlib import Path

from rfgrn.data.captures.plausibility import Evidence, settle_format
from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sample_format import FORMATS, SampleFormat, find_format
from rfgrn.data.captures.sidecar import Sidecar, read_sidecar
from rfgrn.data.captures.stored import whole_file
from rfgrn.data.captures.stretches import Stretch, join_stretches

# These may be raw samples, of any format. The ones like .f32 are real to some tools and complex to others.
VAGUE_SUFFIXES = ("", ".raw", ".bin", ".iq", ".dat", ".f32", ".f64", ".s32", ".s16", ".s8", ".u16", ".u8")


def named_format(path: Path) -> SampleFormat | None:
    """The format that a file's name stands for."""
    if re.fullmatch(r"gqrx_.*_fc\.raw", path.name.lower()):
        return FORMATS["cf32"]
    if path.suffix.lower() == ".data":  # rtl_433's older name
        return FORMATS["cu8"]
    return find_format(path.suffix) if "c" in path.suffix.lower() else None


def read(path: Path, given: SampleFormat | None) -> list[Recording]:
    data = whole_file(path)
    sidecar = read_sidecar(path) or Sidecar("")
    declared, declarer = sidecar.sample_format, sidecar.name
    if declared is None:
        declared, declarer = named_format(path), "its name"
    if path.suffix.lower() == ".sigmf-data":
        declarer = "its .sigmf-meta is missing, and its name"
    sample_format, notes = settle_format(Evidence(data), declared, declarer, given)
    if sidecar != Sidecar(sidecar.name):
        notes += (f"settings are from {sidecar.name}",)
    if spare := len(data) % sample_format.sample_bytes:
        notes += (f"ends {spare} byte{'s' * (spare > 1)} into a sample, which is left out",)
    segments = join_stretches(data.source, [Stretch(0, len(data), sidecar.centre_hz)], sample_format)
    return [
        Recording(str(path), segments, sidecar.rate_hz, f"raw IQ, {sample_format.name}", path, notes=notes)
    ]
