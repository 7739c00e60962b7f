"""Install the project into .venv, on Linux, macOS or Windows, and run a module there if one is named.

    python tools/setup.py test lint
    python tools/setup.py test --run pytest -n0

Any Python 3 can start this, so it keeps to old syntax and to the standard library.
"""

from __future__ import annotations

import argparse
import configparser
import signal
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
VERSION = (CHECKOUT / ".python-version").read_text(encoding="ascii").strip()
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
PIP_INSTALL = ("-m", "pip", "install", "--quiet", "--no-compile")
# Compiling every installed file takes a minute. These are the ones that each command and worker loads.
PRECOMPILE = """
import sys
sys.dont_write_bytecode = False
import matplotlib.figure, rfgrn.grn.estimator, rfgrn.mixture.estimator
"""


def requirements(checkout: Path, *extras: str) -> list[str]:
    """What setup.cfg declares for the package and for these extras, such as "numpy>=2.5"."""
    declared = configparser.ConfigParser()
    declared.read(checkout / "setup.cfg", encoding="utf-8")
    lists = [declared["options"]["install_requires"]]
    lists += [declared["options.extras_require"][extra] for extra in extras]
    return "\n".join(lists).split()


def succeeds(*command: str | Path) -> bool:
    """Whether a program exists and exits with 0. It runs in the checkout, whose version pyenv follows."""
    try:
        return subprocess.run(command, capture_output=True, cwd=CHECKOUT).returncode == 0
    except OSError:
        return False


def is_python(version: str, *command: str | Path) -> bool:
    return succeeds(*command, "-c", f"import sys; sys.exit('%d.%d' % sys.version_info[:2] != {version!r})")


def python_in(venv: Path) -> Path:
    return venv / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def create(venv: Path, version: str) -> None:
    """Make an environment of this version of Python, which need not be the one that is running."""
    for command in ([sys.executable], [f"python{version}"], ["py", f"-{version}"]):
        if is_python(version, *command):
            subprocess.run([*command, "-m", "venv", venv], check=True, cwd=CHECKOUT)
            return
    sys.exit(f"Python {version} was not found; install it, and run this script with it")


def install_cpu_torch(python: Path, requirement: str) -> None:
    """On Linux, PyPI's torch is a CUDA build of several gigabytes, which is wasted without a GPU."""
    if sys.platform == "linux" and not succeeds("nvidia-smi"):
        print("Installing PyTorch for the CPU", file=sys.stderr)
        if not succeeds(python, *PIP_INSTALL, "--no-deps", "--retries=0", "-i", CPU_INDEX, requirement):
            print("The CPU build is out of reach, so the larger one from PyPI follows", file=sys.stderr)


def install(venv: Path, extras: list[str]) -> None:
    python = python_in(venv)
    if not venv.exists():
        create(venv, VERSION)
    elif not (is_python(VERSION, python) and succeeds(python, "-c", "import pip")):
        sys.exit(f"{venv}: is not a working environment of Python {VERSION}; delete it, and run this again")
    install_cpu_torch(python, next(line for line in requirements(CHECKOUT) if line.startswith("torch>")))
    print("Installing rfgrn into .venv", file=sys.stderr)
    project = f".[{','.join(extras)}]" if extras else "."
    subprocess.run([python, *PIP_INSTALL, "--editable", project], check=True, cwd=CHECKOUT)
    subprocess.run([python, "-c", PRECOMPILE], check=True, cwd=CHECKOUT)


def run(python: Path, arguments: list[str]) -> int:
    """The module's exit status. Ctrl-C reaches it too, and it is left to end in its own way."""
    with subprocess.Popen([python, "-m", *arguments]) as module:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        return module.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description="Install rfgrn into .venv.")
    parser.add_argument("extras", nargs="*", help="extras of setup.cfg, such as test, onnx or dask")
    parser.add_argument(
        "--run", nargs=argparse.REMAINDER, help="a module to run afterwards, and its arguments"
    )
    options, venv = parser.parse_args(), CHECKOUT / ".venv"
    try:
        install(venv, options.extras)
    except subprocess.CalledProcessError:
        sys.exit("The installation failed; mend what is reported above, and run this again")
    if options.run:
        sys.exit(run(python_in(venv), options.run))


if __name__ == "__main__":
    main()
