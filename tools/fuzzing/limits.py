"""Try each limit on input, in a child process with 1 GiB to spare and 60 s of CPU time. Linux only.

    python -m tools.fuzzing.limits [--past-only] [CASE...]

A file just past the limit must be refused with its cause. One of a large real size, and one of ten times
that, must be read. The table gives CPU time and the growth of resident memory.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tools.fuzzing.caps import cap_memory, memory_bytes
from tools.fuzzing.oversized import CASES
from tools.fuzzing.readers import refusal
from tools.fuzzing.writers import write_folder

MOST_SECONDS = 60


def capped(read, path):
    """The message that `path` is refused with, if any, and what finding out cost."""
    cap_memory()
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
    resident, start = memory_bytes("VmRSS"), time.process_time()
    error = refusal(read, path)
    cost = f"{time.process_time() - start:.2f} s, {(memory_bytes('VmHWM') - resident) >> 20} MiB"
    return str(error or ""), cost


def trial(case, n):
    with tempfile.TemporaryDirectory() as folder:
        write_folder(folder, files := case.files(n))
        first = next(iter(files))
        del files
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
            return child.submit(capped, case.read, Path(folder, "" if "/" in first else first)).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--past-only", action="store_true")
    arguments = parser.parse_args()
    print("| Case | Just past | Real size | There | At ten times |\n|---|---|---|---|---|")
    for name in arguments.names or CASES:
        case = CASES[name]
        message, past = trial(case, case.limit + 1)
        assert case.cause in message, f"{name}: {message or 'is read'}"
        below = ["", "", ""]
        if case.usual and not arguments.past_only:
            messages, costs = zip(*(trial(case, times * case.usual) for times in (1, 10)), strict=True)
            assert not any(messages), messages
            below = [f"{case.usual:,}", *costs]
        print("|", " | ".join([name, past, *below]), "|", flush=True)


if __name__ == "__main__":
    main()
