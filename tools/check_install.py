"""Check that the last commit installs, and then works far from its checkout.

    python tools/setup.py test --run tools.check_install [current] [oldest] [newest]

`current` installs a wheel, then `git+file://`, then an sdist into a new virtual environment that has only the
declared dependencies. `oldest` takes exactly the declared minimum of each library, extras included. `newest`
takes the newest Python, and names and leaves out the libraries that have no build for it.

Each job runs with no network, with the environment and the home folder read-only, and with the checkout
hidden. It needs Linux, `unshare`, `ip` and 2 GB of temporary space, or 7 GB with PyPI's torch.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tools import setup
from tools.setup import CHECKOUT

NEWEST_PYTHON = "3.15"
EXTRAS = ("dask", "onnx", "zmq")
KEPT_VARIABLES = ("_NUM_THREADS", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")

# Permissions do not bind root, but a read-only mount does. The mounts end with the command.
CONFINE = """
venv=$1 home=$2 checkout=$3; shift 3
mount --bind -o ro "$venv" "$venv"
mount --bind -o ro "$home" "$home"
mount -t tmpfs -o ro none "$checkout"
ip link set lo up
exec "$@"
"""
IS_CONFINED = """
import os, socket, sys, rfgrn
assert rfgrn.__file__.startswith(sys.prefix)
assert not os.access(rfgrn.__path__[0], os.W_OK) and not os.access(os.environ["HOME"], os.W_OK)
assert [name for _, name in socket.if_nameindex()] == ["lo"] and not os.listdir(sys.argv[1])
"""
WRITE_CAPTURE = """
import numpy as np
random = np.random.default_rng(0)
iq = 0.02 * random.standard_normal(400_000, np.float32).view(np.complex64)
iq[50_000:150_000] += 0.2 * np.exp(2j * np.pi * np.cumsum(np.repeat(random.choice([0.08, 0.12], 5000), 20)))
iq.tofile("burst.cf32")
"""
GIBBS_FIT = """
import numpy as np, rfgrn
x = np.random.default_rng(0).normal(size=(100, 4))
assert np.isfinite(rfgrn.BNPMFA(method="gibbs", max_iter=6, random_state=0).fit(x).score(x))
"""
SWEEP = "sweep set.npz --recipe quick --epochs 0.2 --attack fgsm --psr -20 --certify-frames 0 --out report"
ON_DASK = """
import distributed, rfgrn
with distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp", host="127.0.0.1") as cluster:
    [result] = rfgrn.score_recordings("demo.sigmf", workers=rfgrn.Workers(cluster.scheduler_address))
assert result.signals
"""
NEED_EXTRAS = {
    "export shipped --out shipped.onnx": "pip install onnx onnxruntime",
    "sweep set.npz --model rival.onnx": "pip install onnx onnxruntime",
    "score zmq://127.0.0.1:5555 --rate 1M --format cf32": "pip install pyzmq",
    "score burst.cf32 --rate 1M --scheduler tcp://127.0.0.1:8786": "pip install dask distributed",
}


@dataclass(frozen=True)
class Install:
    """The environment in `root`, used from the folder `work`."""

    root: Path
    work: Path

    def run(self, program: str, *arguments: str, status: int = 0) -> subprocess.CompletedProcess[str]:
        """Run one of the environment's programs in confinement."""
        venv, home = self.root / "venv", self.root / "home"
        kept = {name: value for name, value in os.environ.items() if name.endswith(KEPT_VARIABLES)}
        done = subprocess.run(
            ["unshare", "--map-root-user", "--mount", "--net", "sh", "-ec", CONFINE, "sh",
             venv, home, CHECKOUT, venv / "bin" / program, *arguments],
            env={**kept, "PATH": os.environ["PATH"], "HOME": home, "PYTHONPYCACHEPREFIX": self.root / "pyc"},
            cwd=self.work, capture_output=True, text=True,
        )  # fmt: skip
        assert done.returncode == status and "Traceback" not in done.stderr, (
            f"{done.returncode}, {done.stderr[-2000:]}"
        )
        return done

    def rfgrn(self, arguments: str, status: int = 0) -> subprocess.CompletedProcess[str]:
        return self.run("rfgrn", *arguments.split(), status=status)


def is_confined(install: Install) -> None:
    install.run("python", "-c", IS_CONFINED, str(CHECKOUT))


def starts_without_torch_or_numba(install: Install) -> None:
    for arguments in (["-m", "rfgrn", "--help"], ["-c", "import rfgrn"]):
        imports = install.run("python", "-X", "importtime", *arguments).stderr.splitlines()
        assert not {"torch", "numba"} & {line.split("|")[-1].strip() for line in imports}


def scores_a_capture(install: Install) -> None:
    install.run("python", "-c", WRITE_CAPTURE)
    [signal] = json.loads(install.rfgrn("score burst.cf32 --rate 1M --json --html page.html").stdout)[
        "signals"
    ]
    assert "FSK" in signal["label"], signal
    assert (install.work / "page.html").stat().st_size


def sweeps(install: Install) -> None:
    install.rfgrn("generate --out set.npz --classes BPSK,CPFSK --frames 50 --snr 0,20")
    install.rfgrn(SWEEP)
    assert "fgsm" in (install.work / "report" / "results.csv").read_text(encoding="utf-8")
    assert (install.work / "report" / "report.html").stat().st_size


def fits_by_gibbs_sampling(install: Install) -> None:
    install.run("python", "-c", GIBBS_FIT)


def names_missing_extras(install: Install) -> None:
    (install.work / "rival.onnx").touch()
    for arguments, remedy in NEED_EXTRAS.items():
        message = install.rfgrn(arguments, status=1).stderr
        assert remedy in message, message


def scores_a_sigmf_archive(install: Install) -> None:
    install.rfgrn("generate --scene --out demo.sigmf")
    assert json.loads(install.rfgrn("score demo.sigmf --json").stdout)["signals"]


def trains_on_hdf5(install: Install) -> None:
    install.rfgrn("generate --out set.hdf5 --classes BPSK,GMSK --frames 50 --snr 20")
    install.rfgrn("train set.hdf5 --out grn.safetensors --recipe quick --epochs 0.2 --jobs 2")
    assert "80 frames of set.hdf5" in install.rfgrn("info grn.safetensors").stdout


def exports_to_onnx(install: Install) -> None:
    install.rfgrn("export shipped --out shipped.onnx")


def scores_on_dask(install: Install) -> None:
    install.run("python", "-c", ON_DASK)


Check = Callable[[Install], None]
Trial = tuple[str, tuple[Check, ...]]  # the name of what has just been installed, and its checks

QUICK = (is_confined, starts_without_torch_or_numba, scores_a_capture)
MAIN = (*QUICK, scores_a_sigmf_archive, sweeps, fits_by_gibbs_sampling, trains_on_hdf5)
WITH_EXTRAS = (*MAIN, exports_to_onnx, scores_on_dask)
NEEDS = {trains_on_hdf5: {"h5py"}, exports_to_onnx: {"onnx", "onnxruntime"}}


def call(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def minimums(clone: Path) -> dict[str, str]:
    """The lowest declared version of each library that rfgrn imports."""
    return dict(line.split(">=") for line in setup.requirements(clone, *EXTRAS))


def current(python: Path, clone: Path) -> Iterator[Trial]:
    setup.install_cpu_torch(python, f"torch>={minimums(clone)['torch']}")
    for name, source, checks in [
        ("wheel", next(clone.glob("dist/*.whl")), (*MAIN, names_missing_extras)),
        ("git", f"git+{clone.as_uri()}", QUICK),
        ("sdist", next(clone.glob("dist/*.tar.gz")), QUICK),
    ]:
        call(python, *setup.PIP_INSTALL, source)
        yield name, checks
        call(python, "-m", "pip", "uninstall", "--yes", "rfgrn")


def oldest(python: Path, clone: Path) -> Iterator[Trial]:
    pins = {name: f"{name}=={version}" for name, version in minimums(clone).items()}
    setup.install_cpu_torch(python, pins["torch"])
    call(python, *setup.PIP_INSTALL, "--only-binary=:all:", *clone.glob("dist/*.whl"), *pins.values())
    yield "oldest", WITH_EXTRAS


def newest(python: Path, clone: Path) -> Iterator[Trial]:
    wanted = {name: f"{name}>={version}" for name, version in minimums(clone).items()}
    setup.install_cpu_torch(python, wanted["torch"])
    install = (python, *setup.PIP_INSTALL, "--only-binary=:all:")
    unbuilt = {
        name for name in wanted if not setup.succeeds(*install, "--no-deps", "--dry-run", wanted[name])
    }
    for name in sorted(unbuilt):
        print(f"newest: {wanted.pop(name)} has no build for Python {NEWEST_PYTHON}, so its jobs are left out")
    call(*install, *wanted.values())
    call(*install, "--no-deps", *clone.glob("dist/*.whl"))
    yield "newest", tuple(check for check in WITH_EXTRAS if not unbuilt & NEEDS.get(check, set()))


ENVIRONMENTS = {
    "current": (setup.VERSION, current),
    "oldest": (setup.VERSION, oldest),
    "newest": (NEWEST_PYTHON, newest),
}


def verdicts(environment: str, clone: Path) -> Iterator[tuple[str, str]]:
    """Each check's name, and "ok" or what went wrong."""
    version, trials = ENVIRONMENTS[environment]
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "home").mkdir()
        setup.create(root / "venv", version)
        try:
            for name, checks in trials(setup.python_in(root / "venv"), clone):
                (root / name).mkdir()
                for check in checks:
                    try:
                        check(Install(root, root / name))
                        verdict = "ok"
                    except AssertionError as error:
                        verdict = f"FAILED {error}"
                    yield f"{name}: {check.__name__.replace('_', ' ')}", verdict
        except subprocess.CalledProcessError:
            yield f"{environment}: installs", "FAILED, as pip reports above"


def main() -> None:
    parser = argparse.ArgumentParser(description="Check that the last commit installs and works.")
    parser.add_argument("environments", nargs="*", choices=ENVIRONMENTS, help="by default, all")
    environments, failed = parser.parse_args().environments or ENVIRONMENTS, False
    with tempfile.TemporaryDirectory() as folder:
        call("git", "clone", "--quiet", CHECKOUT, folder)
        call(sys.executable, "-m", "build", "--sdist", "--wheel", folder)
        for environment in environments:
            for name, verdict in verdicts(environment, Path(folder)):
                print(f"{name}: {verdict}", flush=True)
                failed |= verdict != "ok"
    sys.exit(failed)


if __name__ == "__main__":
    main()
