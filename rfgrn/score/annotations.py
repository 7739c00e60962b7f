"""Writing a result into its recording's SigMF metadata, or into a copy of the recording."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rfgrn import __version__
from rfgrn.data.captures.annotate import Found, write_annotations
from rfgrn.data.captures.recording import Recording
from rfgrn.data.captures.sigmf import pair, viewers
from rfgrn.errors import InputError
from rfgrn.score.batch_inputs import Capture, list_captures
from rfgrn.score.channels import channels
from rfgrn.score.results import Failure, Result, Signal
from rfgrn.score.selection import EVERYTHING, Selection

GENERATOR = f"rfgrn {__version__}"


def annotate(recording: Recording, result: Result, selection: Selection = EVERYTHING) -> Path:
    """Add an annotation for each signal, and return the file's path.

    They replace those that earlier runs made in the part that was scored.
    """
    within = None if selection == EVERYTHING else selection.regions(recording)[0]
    return write_annotations(recording, _found(recording, result), generator=GENERATOR, within=within)


def write_copies(recording: Recording, result: Result, folder: Path) -> list[Path]:
    """Write it as annotated SigMF that any viewer shows, and return the paths of the metadata."""
    return viewers.write_copies(recording, _found(recording, result), folder, generator=GENERATOR)


def viewers_obstacle(recording: Recording) -> str | None:
    """Why IQEngine or inspectrum would not show the annotations beside it, if it has any."""
    meta_path = pair.metadata_path(recording.path) if recording.path else None
    return viewers.obstacle(meta_path) if meta_path else None


def reopened(
    paths: Sequence[str], opening: Mapping[str, Any], results: Mapping[str, Result]
) -> Iterator[tuple[Recording, Result] | Failure]:
    """The recordings under `paths` that have one of the `results`, which are keyed by their `file`."""
    waiting = dict(results)
    for entry in [entry for path in paths for entry in list_captures(path, opening, lambda _: None)]:
        with suppress(InputError):  # one that had no result has been reported
            recordings = entry.open() if isinstance(entry, Capture) else []
            yield from ((one, waiting.pop(one.name)) for one in recordings if one.name in waiting)
    for name in waiting:
        yield Failure(name, f"{name}: could not be opened again; check that it is whole and in place")


def _found(recording: Recording, result: Result) -> list[Found]:
    runs, found = channels(recording), []
    for signal in result.signals:
        segment = runs[signal.channel].segment_at(signal.start_sample)
        found.append(
            Found(segment, signal.extent.moved(-segment.first_sample), signal.label, comment(signal))
        )
    return found


def comment(signal: Signal) -> str:
    """What an annotation says of a signal beside its label. Parameters have the keys of the JSON."""
    facts = [f"family {signal.family}", f"confidence {signal.confidence:.2f}"]
    if signal.snr_db is not None:
        facts.append(f"SNR {signal.snr_db:.1f} dB")
    if signal.emitter is not None:
        facts.append(f"emitter E{signal.emitter + 1}")
    figures = {"power_dbfs": signal.power_dbfs, "symbol_rate_hz": signal.symbol_rate_hz, **signal.parameters}
    facts += [
        f"{key} {float(f'{value:.4g}'):.10g}" if isinstance(value, float) else f"{key} {value}"
        for key, value in figures.items()
        if value is not None
    ]
    return ", ".join(facts) + (f"; perhaps {' or '.join(signal.systems)}" if signal.systems else "")
