"""The labels that a network learns from: lines 2 and 3 of the paper's Algorithm 1."""

from collections.abc import Callable

import torch
from torch import Tensor

from rfgrn.grn.class_mixtures import class_mixtures
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.head import ClassDensities
from rfgrn.grn.run import Run
from rfgrn.grn.soft_labels import soft_labels
from rfgrn.grn.training import Labels
from rfgrn.mixture.density import Mixture


def training_labels(run: Run, classifier: Classifier) -> Labels:
    """A label vector for each training frame."""
    y, share = torch.tensor(run.training.y, dtype=torch.long), run.recipe.soft_label_share
    if not share:
        hard = torch.eye(len(classifier.log_prior), device=run.device)
        return lambda rows, x: hard[y[rows]]
    log_posterior = _input_posterior(run, classifier)
    if run.steps * run.batch_size < len(y):  # a table would cost more than it saves
        return lambda rows, x: soft_labels(
            log_posterior(run.read(classifier, x)), y[rows].to(run.device), share=share
        )
    if not (table := run.saved("soft labels")):
        run.save("soft labels", table := {"all": run.map(classifier, log_posterior, run.training.x)})
    return lambda rows, x: soft_labels(table["all"][rows], y[rows], share=share).to(run.device)


def input_densities(run: Run, classifier: Classifier) -> list[Mixture]:
    """A density of each class's inputs."""
    return class_mixtures(run, "input densities", classifier, _input_vectors(run, classifier), run.recipe)


def _input_posterior(run: Run, classifier: Classifier) -> Callable[[Tensor], Tensor]:
    """From readings to the log posterior of the input densities, up to a constant."""
    to_vectors = _input_vectors(run, classifier)
    densities = ClassDensities(input_densities(run, classifier)).to(run.device)

    def log_likelihood(readings: Tensor) -> Tensor:
        return densities(to_vectors(readings))

    temper = run.temperature(classifier, log_likelihood) if run.recipe.calibrate else torch.nn.Identity()
    return lambda readings: temper(log_likelihood(readings)) + classifier.log_prior


def _input_vectors(run: Run, classifier: Classifier) -> Callable[[Tensor], Tensor]:
    return classifier.reader.profile if run.recipe.input_vector == "profile" else run.inputs.raw_vector
