#!/bin/sh
# Installs the project into .venv. Arguments name extras: `sh tools/setup.sh test lint`.
set -eu
cd "$(dirname "$0")/.."

"${PYTHON:-python$(cat .python-version)}" -m venv .venv
sh tools/cpu_torch.sh .venv/bin/python
echo "Installing rfgrn into .venv" >&2
extras=$(echo "$*" | tr ' ' ,)
.venv/bin/python -m pip install --quiet --no-compile --editable ".${extras:+[$extras]}"
# Compiling every installed file takes a minute. These are the ones that each command and worker process loads.
PYTHONDONTWRITEBYTECODE='' .venv/bin/python -c 'import matplotlib.figure, rfgrn.grn.estimator, rfgrn.mixture.estimator'
