"""Train the detector that ships in the package, on generated scenes alone. The same command resumes."""

import argparse
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from joblib import Parallel, delayed

import rfgrn
from rfgrn.devices import choose_device
from rfgrn.files import atomic_write
from rfgrn.grn.checkpoint import Checkpoint
from rfgrn.progress import Printer
from rfgrn.radio.detection.networks import WEIGHTS_FILE
from tools.detector import graphs, tiles, training

_SCENES_A_SHARD = 250
_RATES = {"proposals": 5e-3, "association": 3e-3}


@dataclass(frozen=True)
class Plan:
    """How much each network learns from: shards of scenes, and steps of `batch` times the usual examples."""

    tile_shards: int
    proposal_steps: int
    graph_shards: int
    association_steps: int
    batch: int = 1


PLANS = {
    "full": Plan(96, 7000, 96, 4000, batch=24),
    "cpu": Plan(40, 24_000, 48, 9000),
}


def shards(name, make, count, folder, device, progress):
    """Each shard's arrays. A shard is made on a core of its own, unless `folder` has it."""

    def write(index):
        place = folder / f"{name}-{index}"
        if not place.exists():
            (draft := place.with_suffix(".partial")).mkdir(parents=True, exist_ok=True)
            for key, values in make([*name.encode(), index], _SCENES_A_SHARD).items():
                np.save(draft / key, values)
            draft.rename(place)
        return place

    loaded = []
    for place in Parallel(-1, return_as="generator")(map(delayed(write), range(count))):
        arrays = {path.stem: np.load(path, mmap_mode="c") for path in sorted(place.iterdir())}
        loaded.append({key: torch.from_numpy(values).to(device) for key, values in arrays.items()})
        progress(name, len(loaded), count, "")
    return loaded


def train(plan, folder, device):
    """The weights of both networks. The second learns from what the first finds."""
    checkpoint, progress = Checkpoint(folder, plan.batch), Printer()

    def fit(name, layers, loss, data, steps):
        loss_of = partial(loss, data, plan.batch)
        return training.fit(name, layers.to(device), loss_of, steps, _RATES[name], checkpoint, progress)

    def first():
        data = shards("tiles", tiles.shard, plan.tile_shards, folder, device, progress)
        torch.manual_seed(0)
        return fit("proposals", training.proposal_layers(), training.proposal_loss, data, plan.proposal_steps)

    weights = {name: values.numpy() for name, values in checkpoint.once("first", first).items()}
    make = partial(graphs.shard, weights=weights)
    data = training.Graphs(shards("graphs", make, plan.graph_shards, folder, device, progress))
    torch.manual_seed(0)
    layers = training.association_layers(data)
    second = fit("association", layers, training.association_loss, data, plan.association_steps)
    return weights | {name: values.numpy() for name, values in second.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plan", choices=PLANS, help="by default full on a GPU, and otherwise cpu")
    parser.add_argument("--out", type=Path, default=Path(rfgrn.__file__).with_name(WEIGHTS_FILE))
    parser.add_argument("--keep", action="store_true", help="keep the scenes and checkpoints at the end")
    arguments = parser.parse_args()

    device = choose_device(None)
    name = arguments.plan or ("cpu" if device.type == "cpu" else "full")
    folder = Path("detector.resume", name)
    torch.backends.cuda.matmul.allow_tf32 = True
    weights = train(PLANS[name], folder, device)
    with atomic_write(arguments.out) as file:
        file.write(safetensors.numpy.save(weights))
    if not arguments.keep:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
