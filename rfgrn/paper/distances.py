"""Figure 3: whether a Carlini-Wagner attack moves an image within the input densities."""

import numpy as np
import torch

from rfgrn.attacks import Budget
from rfgrn.attacks.norms import L2
from rfgrn.attacks.task import seeded
from rfgrn.mixture.density import squared_distances
from rfgrn.paper.bench import Bench
from rfgrn.paper.results import Cell, Distances, Finding
from rfgrn.paper.threats import CARLINI_WAGNER, CLEAN
from rfgrn.paper.trials import black_box_images, surrogate, trial
from rfgrn.sweep.networks import class_numbers
from rfgrn.sweep.statistics import accuracy, mean


def figure_3(bench: Bench) -> Finding:
    """The distances of one image that fools the surrogate, and the change over all attacked images."""
    attacked, mixtures = black_box_images(bench, CARLINI_WAGNER), bench.input_densities()
    clean, model = torch.tensor(bench.test.x[: len(attacked)]), bench.soft_labels().model
    budget = Budget.eps(clean, L2.size(attacked - clean), norm="l2")
    noisy = budget.apply(clean, budget.draw(clean, seeded(bench.job.seed, clean)))
    truth = class_numbers(bench.test, model.classes)[bench.test.y[: len(clean)]]
    # The attack leaves alone what the surrogate already gets wrong, and those would hide the change.
    changed = trial(bench, surrogate(bench), CLEAN).correct[: len(clean)]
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
    title = f"Figure 3: distances to the input densities' clusters, on {bench.title}"
    return Finding(title, notes, cells, distances=Distances(classes, classes[truth[rows[0]]], *first))
