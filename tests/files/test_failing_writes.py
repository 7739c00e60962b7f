import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on file size")
OUTPUTS = {
    "model": "model/m", "checkpoint": "-a.checkpoint", "npz": "a.npz", "hdf5": "a.h5", "onnx": "a.onnx",
    "annotations": "a.sigmf-meta", "csv": "a.csv", "page": "a.html", "report": "figures/b",
}  # fmt: skip


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    here, folder = Path(__file__).parent, tmp_path_factory.mktemp("writes")
    environment = os.environ | {"PYTHONPATH": str(here.parents[1]), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, here / "failing_writes.py"]
    lines = subprocess.check_output(command, cwd=folder, env=environment, timeout=600).splitlines()
    return {(name, fault): outcome for name, fault, outcome in map(json.loads, lines)}


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_kill_in_the_middle_of_a_write_leaves_the_old_files(outcomes, name):
    assert outcomes[name, "kill"] == [-signal.SIGXFSZ, True]


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_full_disk_leaves_the_old_files_and_is_blamed_on_the_right_one(outcomes, name):
    assert outcomes[name, "full"] == [0, True]
    assert "File too large" in outcomes[name, "error"] and OUTPUTS[name] in outcomes[name, "error"]
