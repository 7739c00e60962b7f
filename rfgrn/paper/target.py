"""Our default GRN beside the standard defence: a softmax network trained against PGD (Madry et al. 2018)."""

import numpy as np

from rfgrn.data.rows import Rows
from rfgrn.grn.batches import map_frames
from rfgrn.grn.recipe import Recipe
from rfgrn.paper.bench import Bench, Entrant
from rfgrn.paper.results import Cell, Finding
from rfgrn.paper.threats import CLEAN, WORST_8
from rfgrn.paper.trials import trial
from rfgrn.sweep.statistics import accuracy, auroc, auroc_difference, paired_difference

_LEAD = "GRN's lead"


def default_grn(bench: Bench) -> Entrant:
    """The model of the default recipe."""
    return bench.trained("our default GRN", bench.job.scale.default)


def standard(ours: Recipe) -> Recipe:
    """Madry's training, with the network, optimiser and number of updates of `ours`."""
    return Recipe(
        "PGD-trained", network=ours.network, optimiser=ours.optimiser, learning_rate=ours.learning_rate,
        epochs=ours.epochs * (1 + ours.tuning_share), min_steps=ours.min_steps, tuning_share=0.0,
        attack_weight=1.0, attack_steps=7, attack_eps=8 / 255, bounded_loss=False,
        soft_label_share=0.0, head="softmax", calibrate=False,
    )  # fmt: skip


def target(bench: Bench, strangers: Bench) -> Finding:
    """Clean accuracy, white-box accuracy and the detection of `strangers`, on the same test images."""
    grn, softmax = default_grn(bench), bench.trained("PGD-trained softmax", standard(bench.job.scale.default))
    cells = []
    for threat in (CLEAN, WORST_8):
        ours, theirs = (trial(bench, entrant, threat, len(bench.test)).correct for entrant in (grn, softmax))
        cells += [
            Cell(threat.title, grn.name, accuracy(ours)),
            Cell(threat.title, softmax.name, accuracy(theirs)),
            Cell(threat.title, _LEAD, paired_difference(ours, theirs)),
        ]

    def scores(x: Rows) -> np.ndarray:
        model, classifier = grn.model, grn.model.classifier
        evidence = map_frames(
            lambda images: classifier.per_window(classifier.evidence, images), x, model.device
        )
        return np.stack([model.log_density(x), evidence[:, -1], _top(grn, x), _top(softmax, x)])

    (*known, rival_known), (*unknown, rival_unknown) = scores(bench.test.x), scores(strangers.test.x)
    for name, *pair in zip(
        ("score_samples", "density alone", "top probability"), known, unknown, strict=True
    ):
        row = f"{strangers.title} as unknown, AUROC, by the GRN's {name}"
        cells += [
            Cell(row, grn.name, auroc(*pair)),
            Cell(row, softmax.name, auroc(rival_known, rival_unknown)),
            Cell(row, _LEAD, auroc_difference(pair, [rival_known, rival_unknown])),
        ]
    steps, restarts = bench.job.scale.pgd
    notes = [
        bench.scale_of(grn),
        "The softmax has the same network, data, augmentation, optimiser and number of updates. It trains "
        "against 7 steps of 2/255 within 8/255, and detects by its top probability.",
        f"The worst case is over FGSM, PGD on the margin ({1 + restarts} runs of up to {steps} steps) and "
        "feature matching. Leads are paired on the same images.",
    ]
    return Finding(f"Our default beside adversarial training, on {bench.title}", notes, cells)


def _top(entrant: Entrant, x: Rows) -> np.ndarray:
    return map_frames(entrant.model.classifier, x, entrant.model.device).amax(1).numpy()
