"""The quick half of tools/check_install.py, which needs neither the network nor a new environment."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pytest

from rfgrn.errors import _EXTRAS
from tools import setup

ROOT = Path(__file__).resolve().parents[1]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tracked():
    """With the files that git would add, so that the test also passes before a commit."""
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0")
    return [name for name in names if (ROOT / name).is_file()]


@pytest.fixture(scope="module")
def wheel(tracked, tmp_path_factory):
    """Built from the sdist, so whatever that lacks is missed here."""
    copy = tmp_path_factory.mktemp("source")
    for name in tracked:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    run(sys.executable, "-m", "build", "--no-isolation", cwd=copy)
    return next((copy / "dist").glob("*.whl"))


def test_the_wheel_holds_the_package_and_nothing_else(wheel, tracked):
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == {name for name in tracked if name.startswith("rfgrn/")}


def test_the_wheel_scores_a_capture_outside_the_checkout(wheel, tmp_path):
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-compile", "-t", site, wheel)
    random = np.random.default_rng(0)
    iq = 0.02 * random.standard_normal(200_000, np.float32).view(np.complex64)
    iq[30_000:70_000] += 0.2 * np.exp(2j * np.pi * np.cumsum(random.choice([0.08, 0.12], 2000).repeat(20)))
    iq.tofile(tmp_path / "burst.cf32")
    there = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in run(sys.executable, "-c", "import rfgrn; print(rfgrn.__file__)", **there)
    answer = run(site / "bin" / "rfgrn", "score", "burst.cf32", "--rate", "1M", "--json", **there)
    assert ["FSK" in signal["label"] for signal in json.loads(answer)["signals"]] == [True]


@pytest.mark.parametrize(
    ("system", "launcher", "python", "takes_cpu_torch"),
    [
        ("linux", [f"python{setup.VERSION}"], "bin/python", True),
        ("darwin", [sys.executable], "bin/python", False),
        ("win32", ["py", f"-{setup.VERSION}"], "Scripts/python.exe", False),
    ],
)
def test_the_set_up_on_each_system(tmp_path, monkeypatch, system, launcher, python, takes_cpu_torch):
    venv, commands = tmp_path / ".venv", []

    def pretend(command, **options):
        if command[0] == "nvidia-smi" or ("version_info" in str(command) and list(command[:-2]) != launcher):
            raise FileNotFoundError
        commands.append(list(command))
        return subprocess.CompletedProcess(command, 0)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        patch.setattr(subprocess, "run", pretend)
        setup.install(venv, ["test", "lint"])
    assert [*launcher, "-m", "venv", venv] in commands
    assert [venv / python, *setup.PIP_INSTALL, "--editable", ".[test,lint]"] in commands
    assert any(setup.CPU_INDEX in command for command in commands) == takes_cpu_torch


def test_the_set_up_leaves_a_broken_environment_alone_and_says_what_to_do(tmp_path):
    with pytest.raises(SystemExit, match="delete it"):
        setup.install(tmp_path, [])
    assert not list(tmp_path.iterdir())


def names(requirements):
    return {re.match(r"[\w.-]+", line)[0].lower().replace("_", "-") for line in requirements}


def imported_packages():
    for modules, _ in _EXTRAS.values():
        yield from modules
    for path in (ROOT / "rfgrn").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.split(".")[0]


def test_the_package_declares_what_it_imports_and_no_more():
    declared, providers = names(setup.requirements(ROOT, *_EXTRAS)), packages_distributions()
    imported = {
        package: names(providers.get(package, [package]))
        for package in set(imported_packages()) - {"rfgrn", *sys.stdlib_module_names}
    }
    assert [package for package, provided_by in imported.items() if not provided_by & declared] == []
    assert declared - set().union(*imported.values()) == set()
