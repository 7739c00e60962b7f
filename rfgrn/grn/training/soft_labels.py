"""The labels that a network learns from: lines 2 and 3 of the paper's Algorithm 1."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from rfgrn.grn.classifier import Classifier
from rfgrn.grn.head import ClassDensities
from rfgrn.grn.training.class_mixtures import class_mixtures
from rfgrn.grn.training.context import TrainingContext
from rfgrn.grn.training.loop import Labels
from rfgrn.mixture.density import Mixture

_LEAD = 2.0


def soft_labels(log_posterior: Tensor, y: Tensor, *, share: float) -> Tensor:
    """The paper's eq. 7: labels that sum to 1, in which the true class has twice any other's weight or more.

    The paper asks of its β only that it normalise and put the true class first. Ours mixes the
    posterior with the hard label and then, where that is not enough, raises the true class.

    Parameters
    ----------
    log_posterior : Tensor of shape (n, n_classes)
        log p(x | class) + log p(class), up to a constant in each row.
    y : Tensor of shape (n,)
    share : float
        The posterior's weight: 0 gives hard labels and 1 the paper's.
    """
    hard = F.one_hot(y, log_posterior.shape[1]).to(log_posterior.dtype)
    labels = hard.lerp(log_posterior.softmax(1), share)
    rival = (labels * (1 - hard)).amax(1, keepdim=True)
    return F.normalize(labels.maximum(_LEAD * rival * hard), p=1)


def training_labels(run: TrainingContext, classifier: Classifier) -> Labels:
    """A label vector for each training frame."""
    y, share = torch.tensor(run.training.y, dtype=torch.long), run.recipe.soft_label_share
    if not share:
        hard = torch.eye(len(classifier.log_prior), device=run.device)
        return lambda rows, x: hard[y[rows]]
    log_posterior = _input_posterior(run, classifier)
    if run.steps * run.batch_size < len(y):  # a table would cost more than it saves
        return lambda rows, x: soft_labels(
            log_posterior(run.prepared(classifier, x)), y[rows].to(run.device), share=share
        )
    if not (table := run.saved("soft labels")):
        run.save("soft labels", table := {"all": run.map(classifier, log_posterior, run.training.x)})
    return lambda rows, x: soft_labels(table["all"][rows], y[rows], share=share).to(run.device)


def input_densities(run: TrainingContext, classifier: Classifier) -> list[Mixture]:
    """A density of each class's inputs."""
    return class_mixtures(run, "input densities", classifier, _input_vectors(run, classifier), run.recipe)


def _input_posterior(run: TrainingContext, classifier: Classifier) -> Callable[[Tensor], Tensor]:
    """From prepared windows to the log posterior of the input densities, up to a constant."""
    to_vectors = _input_vectors(run, classifier)
    densities = ClassDensities(input_densities(run, classifier)).to(run.device)

    def log_likelihood(prepared: Tensor) -> Tensor:
        return densities(to_vectors(prepared))

    temper = run.temperature(classifier, log_likelihood) if run.recipe.calibrate else torch.nn.Identity()
    return lambda prepared: temper(log_likelihood(prepared)) + classifier.log_prior


def _input_vectors(run: TrainingContext, classifier: Classifier) -> Callable[[Tensor], Tensor]:
    return ({"profile": classifier.extractor.profile} | dict(run.inputs.vectors))[run.recipe.input_vector]
