#!/bin/sh
# On Linux, plain `torch` is a CUDA build of several gigabytes. Without a GPU, this gives the Python named in
# the argument the CPU build from PyTorch's own index. Where that is out of reach, the plain build will do.
set -eu

if [ "$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then
    echo "Installing PyTorch for the CPU" >&2
    "$1" -m pip install --quiet --no-compile --no-deps --retries 0 'torch==2.16.0+cpu' \
        --index-url https://download.pytorch.org/whl/cpu 2>/dev/null ||
        echo "The CPU build is out of reach, so the larger one from PyPI follows" >&2
fi
