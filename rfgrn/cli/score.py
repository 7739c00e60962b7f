"""``rfgrn score``."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rfgrn.cli import options
from rfgrn.errors import InputError

if TYPE_CHECKING:
    from rfgrn.cli.score_outputs import Outputs
    from rfgrn.score.namer import Namer

_USUAL_INTERVAL_S = sys.getswitchinterval()
_SWITCH_INTERVAL_S = 0.0002  # at Python's 5 ms, a thread that reads or scans starves while torch is imported


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--model", type=options.PATH, help="A model file.  [default: the shipped model]")
@options.sample_format
@options.rate
@click.option("--centre", "--center", metavar="HZ", help="Their centre frequency, such as 433.92M.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each capture, and no table.")
@click.option("--csv", type=options.OUT_FILE, help="Also write a row for each signal; - prints the rows.")
@click.option("--html", type=options.OUT_FILE, help="Also write a page of waterfalls and plots.")
@click.option("--annotate", is_flag=True, help="Add the signals to each capture's SigMF metadata.")
@click.option(
    "--duration", "duration_s", type=float, metavar="SECONDS", help="Stop a stream after this long."
)
@options.device
def score(
    paths: tuple[str, ...], model: Path | None, centre: str | None, as_json: bool, csv: Path | None,
    html: Path | None, annotate: bool, duration_s: float | None, device: str | None, **opening: Any,
) -> int:  # fmt: skip
    """Find and name the signals in captures.

    A PATH is a capture, a folder of them, or a stream: - for standard input, rtl_tcp://HOST:PORT, or
    zmq://HOST:PORT for a GNU Radio PUB or PUSH sink.
    """
    with _collector_paused():
        from rfgrn.cli.score_outputs import open_outputs
        from rfgrn.data.captures.quantities import parse_hz
        from rfgrn.data.streams.open import is_stream

    opening["centre_hz"] = None if centre is None else parse_hz(centre, signed=True)
    live = any(map(is_stream, paths))
    if live and len(paths) > 1:
        raise InputError("a stream is scored on its own; give the other paths in another command")
    if live and (html or annotate):
        raise InputError("--html and --annotate need the samples again; record the stream and score the file")
    if duration_s is not None and not live:
        raise InputError("--duration is for streams; leave it out")
    inputs = [*map(Path, paths)]
    click.get_current_context().call_on_close(partial(sys.setswitchinterval, _USUAL_INTERVAL_S))
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    with open_outputs(as_json=as_json, csv=csv, html=html, inputs=inputs) as outputs:
        if live:
            _score_stream(paths[0], model, device, outputs, duration_s=duration_s, **opening)
        else:
            _score_files(paths, model, device, outputs, annotate=annotate, **opening)
    return int(outputs.failed)


def _score_files(
    paths: tuple[str, ...], model: Path | None, device: str | None, outputs: "Outputs", *, annotate: bool,
    **opening: Any,
) -> None:  # fmt: skip
    with _collector_paused():
        from rfgrn.data.captures.open import open_recordings
        from rfgrn.data.captures.sample_format import parse_format
        from rfgrn.score.annotations import annotate as write_annotations
        from rfgrn.score.run import score_recording

    if opening["format"] is not None:
        parse_format(opening["format"])  # one message for a mistake, and not one for each file
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(_load, model, device)  # while the first capture is scanned
        loading.add_done_callback(lambda _: sys.setswitchinterval(_USUAL_INTERVAL_S))
        apart = partial(_failing_alone, outputs, loading.result)

        def score_file(file: str) -> None:
            for recording in open_recordings(file, **opening):
                with apart(recording.name):
                    result = score_recording(recording, lambda *found: loading.result()(*found))
                    outputs.show(recording, result)
                    if annotate:
                        outputs.tell(f"annotated {write_annotations(recording, result)}")

        for path in paths:
            with apart(path):
                for file in _files(path):
                    with apart(file):
                        score_file(file)


@contextmanager
def _failing_alone(outputs: "Outputs", check_model: Callable[[], object], name: str) -> Iterator[None]:
    """Report what goes wrong with one capture, and let the batch go on."""
    try:
        yield
    except OSError:  # an output's, such as a closed pipe: the readers raise InputError
        raise
    except Exception as error:
        check_model()  # a bad model is not this capture's fault, and ends the batch
        outputs.fail(name, error)


def _files(path: str) -> list[str]:
    from rfgrn.data.captures.open import capture_files

    if not os.path.isdir(os.path.expanduser(path)):  # noqa: PTH111, PTH112 (no error for too long a name)
        return [path]
    if files := capture_files(path):
        return list(map(str, files))
    raise InputError(f"{path}: holds no captures; name a file in it to learn why that is not one")


def _score_stream(
    address: str, model: Path | None, device: str | None, outputs: "Outputs", **opening: Any
) -> None:
    from rfgrn.data.streams.open import open_stream

    stream = open_stream(address, **opening)  # before the slow imports, or its first seconds would be lost
    try:
        with _stopping_on_signals(stream.feed.stop):
            if sys.stderr.isatty():
                outputs.tell(f"reading {address}; Ctrl-C ends it")
            namer = _load(model, device)
            from rfgrn.score.live import results_of

            outputs.follow(address, results_of(stream, namer))
    finally:
        stream.feed.stop()


def _load(model: Path | None, device: str | None) -> "Namer":
    with _collector_paused():
        from rfgrn.score.namer import load_namer

        return load_namer(model, device)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Modules live to the end. Searching them for garbage, now and at exit, is a quarter of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _stopping_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM ends the reading, and what has arrived is still scored. A second aborts."""
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def on_signal(*_: object) -> None:
        stop()
        restore()

    for number in usual:
        signal.signal(number, on_signal)
    try:
        yield
    finally:
        restore()
