"""Starting a training from another model's network."""

import torch
from torch.nn import functional as F

from rfgrn.grn.classifier import Classifier
from rfgrn.grn.run import Run

_EXAMPLES = 2000
_FIRST_MARGIN = 4.0  # nats between typical classes: sure enough to start well, unsure enough to learn


@torch.no_grad()
def inherit(run: Run, classifier: Classifier, start: Classifier) -> None:
    """Take `start`'s network, and point the linear head at the nearest class mean of its features.

    A random head's first gradients would scramble the features.
    """
    classifier.network.load_state_dict(start.network.state_dict())
    sample = run.training.subset(run.rng("inherit").permutation(len(run.training))[:_EXAMPLES])
    features = run.map(classifier.eval(), classifier.reader.features, sample.x)
    members = F.one_hot(torch.tensor(sample.y, dtype=torch.long), len(sample.classes)).float()
    centre = features.mean(0)
    means = F.normalize(members, p=1, dim=0).T @ (features - centre)
    weight = _FIRST_MARGIN * means / means.square().sum(1).mean().clamp_min(1e-12)
    linear = next(layer for layer in classifier.head.modules() if isinstance(layer, torch.nn.Linear))
    linear.weight.copy_(weight)
    linear.bias.sub_((weight * (centre + means / 2)).sum(1).to(run.device))
