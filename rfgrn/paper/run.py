"""The rerun, from data sets to findings."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from rfgrn.data.dataset import Dataset
from rfgrn.data.kinds import FRAMES, IMAGES
from rfgrn.errors import InputError
from rfgrn.paper.experiment import Experiment, Rerun
from rfgrn.paper.image_experiments import ablation, figure_3, sensitivity, table_1, target
from rfgrn.paper.radio import figure_4a
from rfgrn.paper.results import Finding
from rfgrn.paper.scales import EXPERIMENTS


def rerun(
    cifar10: Dataset,
    cifar100: Dataset,
    radio: Dataset,
    job: Rerun,
    experiments: Collection[str] = EXPERIMENTS,
) -> Iterator[tuple[str, Finding]]:
    """Each experiment's name and finding, as soon as it is done. Finished work in `job.folder` is reused."""
    for data, kind in ((cifar10, IMAGES), (cifar100, IMAGES), (radio, FRAMES)):
        if data.kind.is_iq != kind.is_iq:
            raise InputError(f"{data.name}: holds {data.kind.name} where {kind.name} belong; check the paths")
    if len(cifar10.classes) >= len(cifar100.classes):
        raise InputError(
            f"{cifar10.name}: has no fewer classes than {cifar100.name}; check or swap the paths"
        )
    if radio.snr_db is None:
        raise InputError(f"{radio.name}: has no SNR labels to draw figure 4a against; give a set with them")

    scale = job.scale
    warped = replace(
        scale.images, augment=True, augmentation="warp", epochs=scale.cifar100_epochs * scale.images.epochs
    )
    ten = Experiment("CIFAR-10", cifar10, scale.images, scale.training_images, job)
    hundred = Experiment("CIFAR-100", cifar100, warped, scale.training_images, job)
    runs: dict[str, Callable[[], Finding]] = {
        "table-1": lambda: table_1([ten, hundred]),
        "target": lambda: target(ten, hundred),
        "ablation": lambda: ablation(ten),
        "figure-3": lambda: figure_3(ten),
        "figure-4a": lambda: figure_4a(Experiment("Radio", radio, scale.radio, scale.training_frames, job)),
        "sensitivity": lambda: sensitivity(ten),
    }
    for name in EXPERIMENTS:
        if name in experiments:
            yield name, runs[name]()
