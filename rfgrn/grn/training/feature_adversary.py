"""Adversarial training of a network whose expert features are computed once.

A step of an attack through the blind receiver costs forty times a training step on its features. So few
frames are attacked that way. What those attacks do to the features is kept, and serves twice: the attacked
features are trained on again, and their spread tells how far an attacker can move each feature. All other
frames are attacked directly in their features, within the ellipsoid of that spread.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rfgrn.attacks import Budget
from rfgrn.attacks.gradient import perturb
from rfgrn.checkpoint import Tensors
from rfgrn.data.batches import as_tensor
from rfgrn.grn.classifier import Classifier
from rfgrn.grn.training.adversary import bounded
from rfgrn.grn.training.context import TrainingContext
from rfgrn.radio.names import families_of

_CLASS_RELIEF_DB = 8.0  # no network keeps QAM64 from QAM256 at the budget at which it keeps both from FSK
_FAMILY_SHARE = 0.6  # of the attacks
_FRAMES, _EVERY = 32, 24  # so many frames are attacked through the receiver, once in so many steps
_STEP_SIZE, _RANDOM_START = 0.6, 0.3  # in radii
_KEPT, _REPLAYED = 4096, 64  # attacked features: in all, and in a step
_IN_FEATURES = 0.6  # of a batch, at most
_REACH = 10.0  # the ellipsoid's radius, in standard deviations of the shifts
_MEMORY = 100  # shifts that a class's spread is the mean of
_SHARED = 0.2  # of that spread is the mean of all classes'
_LOSS_BOUND = 8.0


class FeatureAdversary:
    """It turns a batch of prepared frames into a gradient.

    An *aim* is a frame's class, and 1 if the attack must change its family or 0 if only its class.

    Attributes
    ----------
    memory : dict of str to Tensor
        All of its state, which changes in place.
    """

    def __init__(self, run: TrainingContext, classifier: Classifier) -> None:
        self._run, self._classifier = run, classifier
        family = np.array(families_of(run.training.classes)[1])
        same = [np.eye(len(family), dtype=bool), family[:, None] == family]
        self._right = torch.tensor(np.stack(same), device=run.device)
        width, zeros = run.training.x.shape[1], classifier.log_prior.new_zeros
        self.memory: Tensors = {
            "features": zeros(_KEPT, width),
            "aims": zeros(_KEPT, 2, dtype=torch.long),
            "variances": zeros(2, len(family), width),
            "counts": zeros(2, len(family), 1),
        }

    def backward(
        self, step: int, prepared: Tensor, labels: Tensor, rows: np.ndarray, generator: torch.Generator
    ) -> None:
        """Add the gradients of the clean and the attacked loss, for these `rows` of the training set."""
        classifier, recipe = self._classifier, self._run.recipe
        logits = classifier.logits(prepared)
        F.cross_entropy(logits, labels).backward()

        y = labels.argmax(1)
        at_family = torch.rand(len(y), generator=generator).to(y.device) < _FAMILY_SHARE
        aims = torch.stack([y, (at_family & ~self._right[1, y].all(1)).long()], dim=1)
        sure = (-self._wrong_odds(logits.detach(), aims)).sigmoid() > recipe.attack_confidence
        chosen = sure.nonzero()[: int(_IN_FEATURES * len(y)), 0]
        if not len(chosen):
            return
        classifier.eval()
        if not step % _EVERY or not self.memory["counts"].any():
            some = chosen[:_FRAMES]
            self._through_receiver(rows[some.cpu().numpy()], prepared[some], aims[some], generator)
        attacked = self._in_features(prepared[chosen], aims[chosen])
        classifier.train()

        kept = torch.randint(min(int(self.memory["counts"].sum()), _KEPT), (_REPLAYED,), generator=generator)
        odds = self._wrong_odds(
            classifier.logits(torch.cat([attacked, self.memory["features"][kept]])),
            torch.cat([aims[chosen], self.memory["aims"][kept]]),
        )
        (recipe.attack_weight * bounded(F.softplus(odds), _LOSS_BOUND).mean()).backward()

    def _wrong_odds(self, logits: Tensor, aims: Tensor) -> Tensor:
        """The log odds of another class, or of another family."""
        right = self._right[aims[:, 1], aims[:, 0]]
        return logits.masked_fill(right, -torch.inf).logsumexp(1) - logits.masked_fill(
            ~right, -torch.inf
        ).logsumexp(1)

    def _through_receiver(
        self, rows: np.ndarray, clean: Tensor, aims: Tensor, generator: torch.Generator
    ) -> None:
        """Attack the frames of `rows`, and remember the features of the later iterates."""
        run, extractor, iterates = self._run, self._classifier.extractor, []
        assert run.frames is not None
        x = as_tensor(run.frames[rows], run.device)
        psr_db = torch.empty(len(x)).uniform_(*run.recipe.attack_psr_db, generator=generator)
        budget, inside = (
            Budget.psr(x, psr_db - _CLASS_RELIEF_DB * (1 - aims[:, 1].cpu())),
            (x != 0).any(1, keepdim=True),
        )

        def loss(perturbed: Tensor) -> Tensor:
            iterates.append((prepared := extractor.prepare(perturbed * inside)).detach())
            return self._wrong_odds(self._classifier.logits(prepared), aims)

        start = _RANDOM_START * budget.draw(x, generator)
        last = perturb(loss, x, budget, steps=run.recipe.attack_steps, step_size=_STEP_SIZE, start=start)
        with torch.no_grad():
            iterates.append(extractor.prepare(last * inside))
        for features in iterates[-2:]:
            self._remember(features, features - clean, aims)

    def _remember(self, features: Tensor, shifts: Tensor, aims: Tensor) -> None:
        memory = self.memory
        places = (int(memory["counts"].sum()) + torch.arange(len(aims))) % _KEPT
        memory["features"][places], memory["aims"][places] = features, aims
        for shift, (y, at_family) in zip(shifts, aims.tolist(), strict=True):
            count = memory["counts"][at_family, y].add_(1)
            memory["variances"][at_family, y].lerp_(shift.square(), 1 / count.clamp_max(_MEMORY))

    def _in_features(self, prepared: Tensor, aims: Tensor) -> Tensor:
        """The worst point of each frame's ellipsoid, to first order."""
        variances, counts = self.memory["variances"], self.memory["counts"]
        shared = variances.sum(1, keepdim=True) / (counts > 0).sum(1, keepdim=True).clamp_min(1)
        variance = variances.lerp(shared, _SHARED)[aims[:, 1], aims[:, 0]]
        prepared = prepared.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(
            self._wrong_odds(self._classifier.logits(prepared), aims).sum(), prepared
        )
        spread = variance.sqrt()
        return prepared.detach() + _REACH * spread * F.normalize(spread * gradient)
