"""Check that the last commit installs, and then works far from its checkout.

    sh tools/setup.sh test && .venv/bin/python tools/check_install.py

It installs a wheel, then `git+file://`, then an sdist into a new virtual environment that has only the
declared dependencies. Each then runs with no network, with the environment and the home folder read-only, and
with the checkout hidden. It needs Linux, for `unshare`, and 2 GB of temporary space.
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
KEPT_VARIABLES = ("_NUM_THREADS", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")

# Permissions do not bind root, but a read-only mount does. The mounts end with the command.
CONFINE = """
venv=$1 home=$2 checkout=$3; shift 3
mount --bind -o ro "$venv" "$venv"
mount --bind -o ro "$home" "$home"
mount -t tmpfs -o ro none "$checkout"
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


QUICK = (is_confined, starts_without_torch_or_numba, scores_a_capture)
FULL = (*QUICK, sweeps, fits_by_gibbs_sampling, names_missing_extras)


def main() -> None:
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        python, clone = root / "venv" / "bin" / "python", root / "clone"
        (root / "home").mkdir()

        def call(*command: str | Path) -> None:
            subprocess.run(command, check=True, cwd=root, stdout=subprocess.DEVNULL)

        call("git", "clone", "--quiet", CHECKOUT, clone)
        call(sys.executable, "-m", "build", "--sdist", "--wheel", "--outdir", root, clone)
        call(sys.executable, "-m", "venv", root / "venv")
        call("sh", CHECKOUT / "tools" / "cpu_torch.sh", python)
        for name, source, checks in [
            ("wheel", next(root.glob("*.whl")), FULL),
            ("git", f"git+{clone.as_uri()}", FULL),
            ("sdist", next(root.glob("*.tar.gz")), QUICK),
        ]:
            call(python, "-m", "pip", "install", "--quiet", "--no-compile", source)
            (root / name).mkdir()
            for check in checks:
                try:
                    check(Install(root, root / name))
                    verdict = "ok"
                except AssertionError as error:
                    failures, verdict = failures + 1, f"FAILED {error}"
                print(f"{name}: {check.__name__.replace('_', ' ')}: {verdict}", flush=True)
            call(python, "-m", "pip", "uninstall", "--yes", "rfgrn")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
