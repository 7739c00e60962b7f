"""The experiments on images, in the order in which they run."""

from functools import partial

import numpy as np
import torch

from rfgrn.attacks import Budget
from rfgrn.attacks.budget import L2
from rfgrn.attacks.task import seeded
from rfgrn.data.batches import map_frames
from rfgrn.data.rows import Rows
from rfgrn.grn.head import ClassDensities
from rfgrn.grn.recipe import Recipe
from rfgrn.mixture.density import squared_distances
from rfgrn.paper import threats
from rfgrn.paper.experiment import BASE, GRN, Experiment, TrainedModel
from rfgrn.paper.results import Cell, Distances, Finding
from rfgrn.paper.threats import (
    CARLINI_WAGNER,
    CLEAN,
    WORST_8,
    accuracy_cell,
    black_box_images,
    evaluate,
    surrogate,
)
from rfgrn.sweep.cells import class_numbers
from rfgrn.sweep.statistics import Estimate, accuracy, auroc, auroc_difference, mean, paired_difference

_LEAD = "GRN's lead"

_TABLE_1 = (threats.CLEAN, threats.FGSM, threats.CARLINI_WAGNER, threats.PGD, threats.PGD_AS_PRINTED)
# In that order. The paper left the rest of CIFAR-100's "TBD".
_PUBLISHED = {
    ("CIFAR-10", GRN): (0.84, 0.81, 0.72, 0.75, 0.75),
    ("CIFAR-10", BASE): (0.90, 0.17, 0.12, 0.13, 0.13),
    ("CIFAR-100", GRN): (0.51, 0.49),
    ("CIFAR-100", BASE): (0.52, 0.37),
}
_ABLATION = (
    threats.CLEAN, threats.FGSM, threats.PGD, threats.PGD_8,
    threats.FGSM_FROM_BASE, threats.WHITE_FGSM, threats.WORST_1, threats.WORST_8,
)  # fmt: skip
_PRIORS: dict[str, dict[str, float]] = {
    "η inferred, a/b = 1": {},
    **{f"η = {eta:g}": {"concentration": eta} for eta in (0.1, 1.0, 10.0)},
    **{f"a/b = {ratio:g}": {"factor_ratio": ratio} for ratio in (0.1, 10.0)},
}


def table_1(experiments: list[Experiment]) -> Finding:
    """The GRN and its base network under the paper's black-box attacks, and the surrogate as a control."""
    cells, notes = [], []
    for experiment in experiments:
        for trained in (experiment.grn(), experiment.base(), surrogate(experiment)):
            published = dict(
                zip(_TABLE_1, _PUBLISHED.get((experiment.title, trained.name), ()), strict=False)
            )
            row = f"{experiment.title}, {trained.name}"
            cells += [
                accuracy_cell(experiment, trained, threat, row=row, paper=published.get(threat))
                for threat in _TABLE_1
            ]
        notes += [experiment.scale_of(experiment.base()), experiment.scale_of(surrogate(experiment))]
    steps, searches = experiments[0].job.scale.carlini_wagner
    notes += [
        "Every attack is made on the surrogate, so its own rows show that the attacks work. "
        f"Carlini-Wagner has {searches} searches of {steps} steps from a constant of 10. PGD has 7 steps: "
        "the paper's eps of 1 and step of 2 are read as grey levels, and in the last column literally."
    ]
    return Finding("Table 1: accuracy under black-box attack", notes, cells)


def target(experiment: Experiment, outliers: Experiment) -> Finding:
    """Our default GRN beside a PGD-trained softmax: clean, attacked, and on out-of-distribution images."""
    grn, softmax = (
        _default_grn(experiment),
        experiment.trained("PGD-trained softmax", _pgd_trained(experiment.job.scale.default)),
    )
    cells = []
    for threat in (CLEAN, WORST_8):
        ours, theirs = (
            evaluate(experiment, trained, threat, len(experiment.test))["correct"]
            for trained in (grn, softmax)
        )
        cells += [
            Cell(threat.title, grn.name, accuracy(ours)),
            Cell(threat.title, softmax.name, accuracy(theirs)),
            Cell(threat.title, _LEAD, paired_difference(ours, theirs)),
        ]

    def scores(x: Rows) -> np.ndarray:
        model, classifier = grn.model, grn.model.classifier
        windows = map_frames(partial(classifier.per_window, classifier.score_windows), x, model.device)
        return np.stack(
            [
                model.log_density(x),
                windows.log_density,
                _top_probability(grn, x),
                _top_probability(softmax, x),
            ]
        )

    (*known, softmax_known), (*unknown, softmax_unknown) = scores(experiment.test.x), scores(outliers.test.x)
    for name, *pair in zip(
        ("score_samples", "density alone", "top probability"), known, unknown, strict=True
    ):
        row = f"{outliers.title} as unknown, AUROC, by the GRN's {name}"
        cells += [
            Cell(row, grn.name, auroc(*pair)),
            Cell(row, softmax.name, auroc(softmax_known, softmax_unknown)),
            Cell(row, _LEAD, auroc_difference(pair, [softmax_known, softmax_unknown])),
        ]
    steps, restarts = experiment.job.scale.pgd
    notes = [
        experiment.scale_of(grn),
        "The softmax has the same network, data, augmentation, optimiser and number of updates. It trains "
        "against 7 steps of 2/255 within 8/255, and detects by its top probability.",
        f"The worst case is over FGSM, PGD on the margin ({1 + restarts} runs of up to {steps} steps) and "
        "feature matching. Leads are paired on the same images.",
    ]
    return Finding(f"Our default beside adversarial training, on {experiment.title}", notes, cells)


def ablation(experiment: Experiment) -> Finding:
    """Each half of the method apart, both, and our default, against weak and strong attackers."""
    models = (
        experiment.base(),
        experiment.soft_labels(),
        experiment.map_head(),
        experiment.grn(),
        _default_grn(experiment),
    )
    cells = [
        accuracy_cell(experiment, trained, threat, row=trained.name)
        for trained in models
        for threat in _ABLATION
    ]
    notes = [
        experiment.scale_of(models[0]),
        experiment.scale_of(models[-1]),
        "In the worst case, an image must withstand FGSM, PGD on the margin and feature matching.",
    ]
    return Finding(f"Ablation on {experiment.title}", notes, cells)


def figure_3(experiment: Experiment) -> Finding:
    """Whether a Carlini-Wagner attack moves an image within the input densities."""
    attacked, mixtures = black_box_images(experiment, CARLINI_WAGNER), experiment.input_densities()
    clean, model = torch.tensor(experiment.test.x[: len(attacked)]), experiment.soft_labels().model
    budget = Budget.eps(clean, L2.size(attacked - clean), norm="l2")
    noisy = budget.apply(clean, budget.draw(clean, seeded(experiment.job.seed, clean)))
    truth = class_numbers(experiment.test, model.classes)[experiment.test.y[: len(clean)]]
    # The attack leaves alone what the surrogate already gets wrong, and those would hide the change.
    changed = evaluate(experiment, surrogate(experiment), CLEAN)["correct"][: len(clean)]
    rows = np.flatnonzero(changed) if changed.any() else np.arange(len(clean))

    versions = {"Clean": clean, "Carlini-Wagner": attacked, "Random noise of the same size": noisy}
    vectors = {name: images[rows].flatten(1).double().numpy() for name, images in versions.items()}
    distances = {name: [m.apply(squared_distances, x) for m in mixtures] for name, x in vectors.items()}
    answers = {name: np.argmax([m.log_density(x) for m in mixtures], axis=0) for name, x in vectors.items()}
    cells = []
    for name in versions:
        cells.append(Cell(name, "Input densities' accuracy", accuracy(answers[name] == truth[rows])))
        if name != "Clean":
            change = np.abs(np.hstack(distances[name]) / np.hstack(distances["Clean"]) - 1).mean(1)
            cells.append(Cell(name, "Their answer is unchanged", accuracy(answers[name] == answers["Clean"])))
            cells.append(Cell(name, "Change in squared distance, percent", mean(100 * change)))

    first = ([d[0] for d in distances[name]] for name in ("Clean", "Carlini-Wagner"))
    classes, recipe = list(map(str, model.classes)), model.recipe
    notes = [
        f"One density a class on raw pixels, from {model.origin.frames:,} images, validation included: "
        f"{recipe.density_iterations:,} Gibbs sweeps, at most {recipe.max_components} clusters of rank "
        f"{recipe.max_rank}. The table covers the attacked test images that the surrogate names rightly when "
        "clean, and the figure shows the first of them."
    ]
    title = f"Figure 3: distances to the input densities' clusters, on {experiment.title}"
    return Finding(title, notes, cells, distances=Distances(classes, classes[truth[rows[0]]], *first))


def sensitivity(experiment: Experiment) -> Finding:
    """The GRN with the Dirichlet process's η and the beta process's a/b ten times lower and higher."""
    cells = []
    for row, prior in _PRIORS.items():
        trained = experiment.grn(**prior)
        head = trained.model.classifier.head
        assert isinstance(head, ClassDensities)
        cells += [
            Cell(row, "Components a class", _mean_and_range([len(m.weights) for m in head.mixtures])),
            Cell(row, "Their mean rank", _mean_and_range([m.ranks.mean() for m in head.mixtures])),
            *(
                accuracy_cell(experiment, trained, t, row=row)
                for t in (threats.CLEAN, threats.FGSM, threats.WHITE_FGSM)
            ),
        ]
    notes = [
        experiment.scale_of(experiment.grn()),
        "Each row has its own input densities, network and head."
        if experiment.job.scale.retrain_for_priors
        else "All rows share one network; the prior changes only the feature densities of its head.",
        "The first two columns describe the feature densities, with their range over the classes.",
    ]
    return Finding(f"Sensitivity to η and a/b on {experiment.title}", notes, cells)


def _default_grn(experiment: Experiment) -> TrainedModel:
    """The model of the default recipe."""
    return experiment.trained("our default GRN", experiment.job.scale.default)


def _pgd_trained(ours: Recipe) -> Recipe:
    """PGD training (Madry et al. 2018), with the network, optimiser and number of updates of `ours`."""
    return Recipe(
        "PGD-trained", network=ours.network, optimiser=ours.optimiser, learning_rate=ours.learning_rate,
        epochs=ours.epochs * (1 + ours.tuning_share), min_steps=ours.min_steps, tuning_share=0.0,
        attack_weight=1.0, attack_steps=7, attack_eps=8 / 255, bounded_loss=False,
        soft_label_share=0.0, head="softmax", calibrate=False,
    )  # fmt: skip


def _top_probability(trained: TrainedModel, x: Rows) -> np.ndarray:
    return map_frames(trained.model.classifier, x, trained.model.device).amax(1).numpy()


def _mean_and_range(values: list[float]) -> Estimate:
    return Estimate(len(values), float(np.mean(values)), float(min(values)), float(max(values)))
