"""Train the detector that ships in the package, on generated scenes alone. The same command resumes."""

import argparse
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from joblib import Parallel, delayed

import rfgrn
from rfgrn.checkpoint import Checkpoint
from rfgrn.files import atomic_write
from rfgrn.progress import Printer
from rfgrn.radio.detection.networks import WEIGHTS_FILE
from tools.detector import graphs, tiles, training

_SCENES_A_SHARD = 250
_TILE_SHARDS, _GRAPH_SHARDS = 40, 200
_STEPS = {"proposals": 24_000, "association": 22_000}
_RATES = {"proposals": 5e-3, "association": 3e-3}
_FOLDER = Path("detector.resume")


def shards(name, make, count, progress):
    """Each shard's arrays. A shard is made on a core of its own, unless `_FOLDER` has it."""

    def write(index):
        place = _FOLDER / f"{name}-{index}"
        if not place.exists():
            (draft := place.with_suffix(".partial")).mkdir(parents=True, exist_ok=True)
            for key, values in make([*name.encode(), index], _SCENES_A_SHARD).items():
                np.save(draft / key, values)
            draft.rename(place)
        return place

    loaded = []
    for place in Parallel(-1, return_as="generator")(map(delayed(write), range(count))):
        arrays = {path.stem: np.load(path, mmap_mode="c") for path in sorted(place.iterdir())}
        loaded.append({key: torch.from_numpy(values) for key, values in arrays.items()})
        progress(name, len(loaded), count, "")
    return loaded


def train():
    """The weights of both networks. The second learns from what the first finds."""
    checkpoint, progress = Checkpoint(_FOLDER, (_STEPS, _RATES)), Printer()

    def fit(name, layers, loss_of):
        return training.fit(name, layers, loss_of, _STEPS[name], _RATES[name], checkpoint, progress)

    torch.manual_seed(0)
    data = shards("tiles", tiles.shard, _TILE_SHARDS, progress)
    weights = fit("proposals", training.proposal_layers(), partial(training.proposal_loss, data))
    data = training.Graphs(shards("graphs", partial(graphs.shard, weights=weights), _GRAPH_SHARDS, progress))
    torch.manual_seed(0)
    return weights | fit(
        "association", training.association_layers(data), partial(training.association_loss, data)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(rfgrn.__file__).with_name(WEIGHTS_FILE))
    parser.add_argument("--keep", action="store_true", help="keep the scenes and checkpoints at the end")
    arguments = parser.parse_args()

    weights = train()
    with atomic_write(arguments.out) as file:
        file.write(safetensors.numpy.save(weights))
    if not arguments.keep:
        shutil.rmtree(_FOLDER)


if __name__ == "__main__":
    main()
