import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

SYSTEM_PYTHON = Path("/usr/bin/python3")
EXAMPLE = Path(__file__).parents[2] / "examples" / "gnuradio_namer.py"


def test_the_example_names_its_channel_beside_a_stronger_one(shipped_onnx, tmp_path):
    (tmp_path / "onnxruntime").symlink_to(onnxruntime.__path__[0])  # lends it, but neither rfgrn nor torch
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "HOME": str(tmp_path)}

    def python(*arguments):
        command = [SYSTEM_PYTHON, "-B", *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    if not SYSTEM_PYTHON.exists() or python("-c", "import gnuradio.gr, onnxruntime").returncode:
        pytest.skip("no GNU Radio that can load this ONNX Runtime")

    rng, time = np.random.default_rng(0), np.arange(50_000)
    pulse = np.sinc(span := np.arange(-80, 81) / 10) * np.exp(-((span / 3) ** 2))
    symbols = np.kron(1j ** rng.integers(4, size=len(time) // 10), np.eye(10)[0])
    qpsk = np.convolve(symbols, pulse, "same") * np.exp(2j * np.pi * 0.2 * time)
    iq = qpsk + 5 * np.exp(-2j * np.pi * 0.2 * time) + 0.1 * rng.standard_normal((len(time), 2)) @ [1, 1j]
    iq.astype(np.complex64).tofile(capture := tmp_path / "capture.cf32")

    done = python(
        EXAMPLE, shipped_onnx, capture, "--rate", "250e3", "--offset", "50e3", "--bandwidth", "28e3"
    )
    assert done.returncode == 0, done.stderr
    assert set(re.findall(r"label \. (\S+?)\)", done.stdout)) == {"QPSK"}
