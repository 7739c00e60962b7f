"""``rfgrn score``."""

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rfgrn.cli import options
from rfgrn.cli.info import skip_bytes_option
from rfgrn.errors import InputError
from rfgrn.radio.false_alarms import FALSE_ALARMS, check_false_alarms

if TYPE_CHECKING:
    from rfgrn.cli.score_outputs import Outputs
    from rfgrn.data.captures.recording import Recording
    from rfgrn.score.results import Failure, Result

_PATIENCE_S = 5.0  # before a stream that has sent nothing is remarked on
_SWITCH_INTERVAL_S = 0.0002
_OBJECTS_A_COLLECTION = 100_000
_ENDING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # no system has all


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--model", type=options.PATH, help="A model file.  [default: the shipped model]")
@options.sample_format
@options.rate
@skip_bytes_option
@click.option("--centre", "--center", metavar="HZ", help="Their centre frequency, such as 433.92M.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each capture, and no table.")
@click.option("--csv", type=options.OUT_FILE, help="Also write a row for each signal; - prints the rows.")
@click.option("--html", type=options.OUT_FILE, help="Also write a page of waterfalls and plots.")
@click.option("--annotate", is_flag=True, help="Add the signals to each capture's SigMF metadata.")
@click.option(
    "--sigmf", type=click.Path(path_type=Path, file_okay=False), metavar="DIR",
    help="Also write annotated copies that IQEngine and inspectrum show.",
)  # fmt: skip
@click.option(
    "--duration", "duration_s", type=float, metavar="SECONDS", help="Stop a stream after this long."
)
@click.option(
    "--false-alarms", default=FALSE_ALARMS, show_default=True, metavar="N",
    help="Rows that noise may give in 100 million samples. More finds weaker signals.",
)  # fmt: skip
@options.device
@options.scheduler
@options.jobs
def score(
    paths: tuple[str, ...], model: Path | None, centre: str | None, as_json: bool, csv: Path | None,
    html: Path | None, annotate: bool, sigmf: Path | None, duration_s: float | None, device: str | None,
    scheduler: str | None, jobs: int | None, false_alarms: float, **opening: Any,
) -> int:  # fmt: skip
    """Find and name the signals in captures.

    A PATH is a capture, a folder of them, or a stream: - for standard input, rtl_tcp://HOST:PORT, or
    zmq://HOST:PORT for a GNU Radio PUB, PUSH or REP sink.
    """
    click.get_current_context().with_resource(_quick_imports())
    from rfgrn.cli.score_outputs import open_outputs
    from rfgrn.data.captures.quantities import parse_hz
    from rfgrn.data.streams.open import is_stream

    check_false_alarms(false_alarms)
    opening["centre_hz"] = None if centre is None else parse_hz(centre, signed=True)
    live = any(map(is_stream, paths))
    if live and len(paths) > 1:
        raise InputError("a stream is scored on its own; give the other paths in another command")
    if live and (html or annotate or sigmf):
        raise InputError(
            "--html, --annotate and --sigmf need the samples again; record the stream and score the file"
        )
    if live and (scheduler or jobs):
        raise InputError("--scheduler and --jobs are for files; leave them out")
    if duration_s is not None and not live:
        raise InputError("--duration is for streams; leave it out")
    options.check_exclusive("a cluster has its own workers", {"--scheduler": scheduler}, {"--jobs": jobs})
    if sigmf:
        sigmf = sigmf.expanduser()
        sigmf.mkdir(parents=True, exist_ok=True)  # now, so that a long run does not end in a refusal
    # Finished results are kept until the outputs are in place.
    with (
        ExitStack() as kept,
        open_outputs(as_json, csv, html, inputs=[*map(Path, paths)], live=live) as outputs,
    ):
        outputs.outlasts_stdout |= bool(annotate or sigmf)
        if live:
            _score_stream(paths[0], model, device, outputs, false_alarms, duration_s=duration_s, **opening)
        else:
            from rfgrn.score.annotations import reopened
            from rfgrn.score.batch import Archive
            from rfgrn.score.loading import portable
            from rfgrn.score.results import Scored
            from rfgrn.workers import Workers

            archive = Archive(
                paths, opening, portable(model, device), workers=Workers(scheduler, jobs),
                checkpoint_dir=_cache_folder(), draw=outputs.draw, annotating=annotate, tell=outputs.tell,
                false_alarms=false_alarms, on_signals=outputs.show_early if outputs.prints_rows else None,
            )  # fmt: skip
            results = {}
            for outcome in kept.enter_context(archive):
                outputs.show(outcome)
                if (annotate or sigmf) and isinstance(outcome, Scored):
                    results[outcome.result.file] = outcome.result
            if results:
                _serve_viewers(reopened(paths, opening, results), sigmf, outputs)
    return int(outputs.failed)


@contextmanager
def _quick_imports() -> Iterator[None]:
    """Tune the interpreter for imports, which are most of a short run.

    Modules live to the end, so searching them for garbage is wasted. And at Python's usual 5 ms between
    switches, a thread that reads or scans starves while another imports torch.
    """
    interval_s, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        sys.setswitchinterval(interval_s)
        gc.set_threshold(*thresholds)


def _serve_viewers(
    scored: Iterable[tuple[Recording, Result] | Failure], folder: Path | None, outputs: Outputs
) -> None:
    """Write copies into `folder`. Without one, say which annotations a viewer shows only in a copy."""
    from rfgrn.score.annotations import viewers_obstacle, write_copies
    from rfgrn.score.results import Failure, failure

    obstacles = []
    for entry in scored:
        if isinstance(entry, Failure):
            outputs.show(entry)
            continue
        recording, result = entry
        try:
            if folder:
                for path in write_copies(recording, result, folder):
                    outputs.tell(f"wrote {path}")
            elif obstacle := viewers_obstacle(recording):
                obstacles.append(f"{recording.name} ({obstacle})")
        except (InputError, OSError) as error:
            outputs.show(failure(recording.name, error, "check permissions and space"))
    if obstacles:
        more = f" and {len(obstacles) - 1:,} more" * (len(obstacles) > 1)
        outputs.tell(
            f"IQEngine or inspectrum will not show the annotations of {obstacles[0]}{more}; "
            "--sigmf DIR writes copies that both show"
        )


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "rfgrn")  # noqa: PTH111


def _score_stream(
    address: str,
    model: Path | None,
    device: str | None,
    outputs: Outputs,
    false_alarms: float,
    **opening: Any,
) -> None:
    from rfgrn.data.streams.open import open_stream

    stream = open_stream(address, **opening)  # before the slow imports, or its first seconds would be lost

    def remind() -> None:
        if not stream.feed.position:
            outputs.tell(f"{address}: no samples yet; start the source, or end this with Ctrl-C")

    reminder = threading.Timer(_PATIENCE_S, remind)
    reminder.start()
    try:
        with _stopping_on_signals(stream.feed.stop):
            if sys.stderr.isatty():
                outputs.tell(f"reading {address}; Ctrl-C ends it")
            from rfgrn.score.loading import load_signal_classifier
            from rfgrn.score.stream import results_of

            classify = load_signal_classifier(model, device)
            outputs.follow(address, results_of(stream, classify, false_alarms), stream.feed.stop)
    finally:
        reminder.cancel()
        stream.feed.stop()


@contextmanager
def _stopping_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C, SIGTERM or a hang-up ends the reading, and what has arrived is still scored.

    Only a further Ctrl-C aborts, since a closing terminal and `timeout` send their signals twice.
    """
    numbers = [getattr(signal, name) for name in _ENDING_SIGNALS if hasattr(signal, name)]
    usual = {number: signal.getsignal(number) for number in numbers}

    def on_signal(*_: object) -> None:
        stop()
        signal.signal(signal.SIGINT, usual[signal.SIGINT])

    for number, handler in usual.items():
        if handler != signal.SIG_IGN or number == signal.SIGINT:  # `nohup` asks to read on
            signal.signal(number, on_signal)
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
