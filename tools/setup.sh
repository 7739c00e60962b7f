#!/bin/sh
# Installs the project into .venv. Arguments name extras: `sh tools/setup.sh test lint`.
set -eu
cd "$(dirname "$0")/.."

CPU_TORCH='torch==2.13.0+cpu'
"${PYTHON:-python3}" -m venv .venv
install() { .venv/bin/python -m pip install --quiet --no-compile "$@"; }

# On Linux, plain `torch` is a CUDA build of several gigabytes. Without a GPU, take the CPU build:
# from pip's own sources if they have it, and otherwise from PyTorch.
if [ "$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then
    echo "Installing PyTorch for the CPU" >&2
    install --no-deps "$CPU_TORCH" 2>/dev/null ||
        install --no-deps "$CPU_TORCH" --index-url https://download.pytorch.org/whl/cpu
fi
echo "Installing rfgrn into .venv" >&2
extras=$(echo "$*" | tr ' ' ,)
install --editable ".${extras:+[$extras]}"
