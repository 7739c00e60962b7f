"""Run in an empty folder: makes each kind of output, then has a child process fail half way through it.

A limit on file size stands for the full disk. For the kill, the limit's signal is left to end the child
inside the write, where no Python code can clean up.
"""

import contextlib
import io
import json
import multiprocessing
import resource
import signal
import sys
from pathlib import Path

import torch

import rfgrn
from rfgrn.checkpoint import Checkpoint
from rfgrn.cli import main
from rfgrn.data.captures.annotate import write_annotations
from rfgrn.data.captures.open import open_recordings
from rfgrn.data.dataset import Dataset
from rfgrn.data.load import save_dataset
from rfgrn.export.onnx_file import export_onnx
from rfgrn.files import write_files
from rfgrn.grn.model_file import read_model, write_model
from tools.fuzzing.writers import model_bytes, tone


def score(option, out):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
        try:
            main(["score", "a.cf32", "--model", "m", option, str(out)])
        except SystemExit as stop:
            if stop.code:
                raise rfgrn.InputError(errors.getvalue()) from stop


def annotate(folder):
    if not (folder / "a.cf32").exists():
        tone(300).tofile(folder / "a.cf32")
    write_annotations(open_recordings(folder / "a.cf32")[0], [], generator="rfgrn")


FRAMES = Dataset(
    torch.ones(99, 2, 32).numpy(), torch.zeros(99).long().numpy(), ("BPSK",), torch.ones(99).numpy()
)
WRITES = {
    "model": lambda folder: write_model(read_model("m", "cpu"), folder / "m"),
    "checkpoint": lambda folder: Checkpoint(folder, 0).save("a", {"a": torch.ones(999)}),
    "npz": lambda folder: save_dataset(FRAMES, folder / "a.npz"),
    "hdf5": lambda folder: save_dataset(FRAMES, folder / "a.h5"),
    "onnx": lambda folder: export_onnx("m", folder / "a.onnx"),
    "annotations": annotate,
    "csv": lambda folder: score("--csv", folder / "a.csv"),
    "page": lambda folder: score("--html", folder / "a.html"),
    "report": lambda folder: write_files(folder, {"a.csv": b"a", "figures/b": bytes(999), "c.html": b"c"}),
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_with_room_for(n_bytes, name, action):
    signal.signal(signal.SIGXFSZ, action)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, n_bytes))
    try:
        WRITES[name](Path(name))
    except (OSError, rfgrn.InputError) as error:
        print(json.dumps([name, "error", str(error)]), flush=True)


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    torch.set_num_threads(1)  # a pool of threads does not survive a fork
    Path("m").write_bytes(model_bytes())
    tone(4000).tofile("a.cf32")
    for name, write in WRITES.items():
        (folder := Path(name)).mkdir()
        write(folder)
        outputs = {path: content for path, content in contents(folder).items() if path.suffix != ".cf32"}
        for path, content in outputs.items():
            path.write_bytes(content + b"\n")  # so that a finished rewrite shows too
        old, room = contents(folder), max(map(len, outputs.values())) // 2
        for fault, action in (("kill", signal.SIG_DFL), ("full", signal.SIG_IGN)):
            child = multiprocessing.get_context("fork").Process(
                target=write_with_room_for, args=(room, name, action)
            )
            child.start()
            child.join()
            for draft in folder.rglob(".*.partial") if fault == "kill" else ():
                draft.unlink()
            print(json.dumps([name, fault, [child.exitcode, contents(folder) == old]]), flush=True)
