#!/bin/sh
# On Linux, plain `torch` is a CUDA build of several gigabytes. Without a GPU, this gives the Python named in
# the argument the CPU build: from pip's own sources if they have it, and otherwise from PyTorch.
set -eu

CPU_TORCH='torch==2.13.0+cpu'
python=$1
install() { "$python" -m pip install --quiet --no-compile --no-deps "$CPU_TORCH" "$@"; }

if [ "$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then
    echo "Installing PyTorch for the CPU" >&2
    install 2>/dev/null || install --index-url https://download.pytorch.org/whl/cpu
fi
