"""Fuzz rfgrn's parsers with atheris (the `fuzz` extra).

    python -m tools.fuzzing [--seconds 15] [--out fuzzed] [TARGET...]

Any input must give a sound result or a one-line InputError, with no warning, within 10 s and 1 GiB. One that
does not is a finding, and is saved in OUT/TARGET. OUT/TARGET/log also lists the first of each kind of error
that a catch-all handler turned into a message. A later run with the same OUT goes on from its corpus.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
import traceback
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["rfgrn.data", "rfgrn.grn.model_file", "rfgrn.grn.model_file"]):
    import rfgrn.data.captures.formats.mat73
    import rfgrn.data.reading.image_files
    import rfgrn.grn.model_file
    from tools.fuzzing.caps import cap_memory
    from tools.fuzzing.mutations import mutated, with_odd_values
    from tools.fuzzing.readers import root_cause
    from tools.fuzzing.targets import targets

TIMEOUT_S = 10


def place(error):
    """The kind of an error: its type, and our last line on its way."""
    frames = traceback.extract_tb(error.__traceback__)
    last = [
        frame for frame in frames if Path(rfgrn.__file__).parent in Path(frame.filename).parents
    ] or frames
    return f"{type(error).__name__}-{Path(last[-1].filename).stem}-{last[-1].lineno}"


def fuzz(target, out, scratch, seconds, tally):
    """Run in a child process, since libFuzzer never returns. `tally` counts runs and refusals."""
    os.dup2(os.open(out / "log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    assert target.refusal(scratch, target.seed) is None, "the seed is refused"
    seeds = with_odd_values(target.seed) if target.seed.startswith(b'{"') and len(target.seed) < 999 else []
    for number, seed in enumerate([target.seed, *seeds]):
        (out / "corpus" / f"seed-{number}").write_bytes(seed)
    seen, deadline = set(), time.process_time() + seconds

    def run(content):
        try:
            error = target.refusal(scratch, content)
        except Exception as finding:
            error, saved = None, out / f"finding-{place(finding)}"
            if not saved.exists():
                saved.write_bytes(content)
                traceback.print_exc()
        tally[0], tally[1] = tally[0] + 1, tally[1] + bool(error)
        if error and (cause := root_cause(error)) and type(cause) is not type(error):
            if (kind := place(cause)) not in seen:
                os.write(2, f"handled {kind}: {error!a}\n".encode())
            seen.add(kind)
        if time.process_time() > deadline:
            os._exit(0)

    def mutate(content, longest, seed):
        if seed % 2:
            return atheris.Mutate(content, longest)
        return mutated(content, np.random.default_rng(seed))[:longest]

    options = [f"-timeout={TIMEOUT_S}", f"-artifact_prefix={out}/finding-", "-seed=1", "-mutate_depth=2"]
    atheris.Setup(["fuzz", *options, f"-max_len={2 * len(target.seed) + 256}", str(out / "corpus")], run,
                  custom_mutator=mutate)  # fmt: skip
    cap_memory()
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="TARGET", help=" ".join(targets()))
    parser.add_argument("--seconds", type=float, default=15, help="of CPU time for each target")
    parser.add_argument("--out", type=Path, default=Path("fuzzed"))
    arguments, processes, failed = parser.parse_args(), multiprocessing.get_context("fork"), False
    if unknown := set(arguments.names) - set(targets()):
        parser.error(f"there is no target {min(unknown)}; see --help")
    print(f"{'Target':<20}{'Runs':>10}{'Refused':>10}  Findings")
    for name in arguments.names or targets():
        out, tally = arguments.out / name, processes.RawArray("q", 2)
        (out / "corpus").mkdir(parents=True, exist_ok=True)
        for earlier in list(out.glob("finding-*")):  # it is tried again
            earlier.replace(out / "corpus" / earlier.name)
        with tempfile.TemporaryDirectory() as scratch:
            job = (targets()[name], out, Path(scratch), arguments.seconds, tally)
            child = processes.Process(target=fuzz, args=job)
            child.start()
            child.join()
        findings = sorted(path.name.removeprefix("finding-")[:40] for path in out.glob("finding-*"))
        findings += [f"exit status {child.exitcode}"] if child.exitcode else []
        print(f"{name:<20}{tally[0]:>10,}{tally[1]:>10,}  {', '.join(findings) or 'none'}", flush=True)
        failed |= bool(findings)
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
