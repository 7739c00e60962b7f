"""The share of frames that our attacks fool at their defaults, beside Foolbox's and, if installed, ART's.

    python -m tools.quality.attacks --model FILE --data FILE

Frames are the correctly classified ones from 10 dB up in the data set's test part.
"""

import importlib.util
import random
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import click
import foolbox
import numpy as np
import torch
from torch import Tensor, nn

import rfgrn
from rfgrn import attacks
from rfgrn.attacks import Budget
from rfgrn.attacks.model import batch_size, outputs
from rfgrn.data.splits import split


@dataclass(frozen=True)
class Contest:
    """A peer and our counterpart on the same frames. `score` is higher for a stronger attack."""

    library: str
    attack: str
    peer: Callable[[], Tensor]
    ours: Callable[[], Tensor]
    score: Callable[[Tensor], float]


def success(
    model: nn.Module, x: Tensor, y: Tensor, budget: Budget, target: Tensor | None, result: Tensor
) -> float:
    """The share of frames fooled, after bringing `result` into the budget."""
    labels = outputs(model, x + budget.project(x, result.detach() - x)).argmax(1)
    return (labels != y if target is None else labels == target).double().mean().item()


def foolbox_contests(model: nn.Module, x: Tensor, y: Tensor, psr_db: float) -> Iterator[Contest]:
    """For frames of equal power, since Foolbox takes one radius for all."""
    l2, linf = Budget.psr(x, psr_db), Budget.psr(x, psr_db, norm="linf")
    limit = 1.2 * x.abs().max().item()  # Foolbox needs bounds, and IQ has none
    wrapped = foolbox.PyTorchModel(model, (-limit, limit), device="cpu")
    runner_up = outputs(model, x).topk(2).indices[:, 1]

    def contest(name, peer, ours, budget, target=None):
        def run(rows):
            goal = y[rows] if target is None else foolbox.TargetedMisclassification(target[rows])
            return peer(wrapped, x[rows], goal, epsilons=budget.radius[0].item())[1]

        return Contest(
            "Foolbox",
            name,
            lambda: torch.cat([run(rows) for rows in torch.arange(len(x)).split(batch_size(x))]),
            partial(ours, model, x, y, budget, target=target),
            partial(success, model, x, y, budget, target),
        )

    peers = foolbox.attacks
    # Foolbox's default steps barely reach the edge of the ball; these make it a stronger peer.
    l2_pgd, linf_pgd = peers.L2PGD(rel_stepsize=0.1), peers.LinfPGD(rel_stepsize=0.1)
    cw = peers.L2CarliniWagnerAttack(binary_search_steps=5, steps=100, initial_const=0.1, stepsize=0.003)
    yield contest("FGM, L2", peers.FGM(), attacks.fgsm, l2)
    yield contest("FGSM, L-inf", peers.FGSM(), attacks.fgsm, linf)
    yield contest("PGD, L2", l2_pgd, attacks.pgd, l2)
    yield contest("PGD, L-inf", linf_pgd, attacks.pgd, linf)
    yield contest("PGD, L2, targeted", l2_pgd, attacks.pgd, l2, runner_up)
    yield contest("Carlini-Wagner", cw, attacks.carlini_wagner, l2)


class Call(nn.Module):
    """A function as a module, which ART requires."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


def art_contests(model: nn.Module, x: Tensor, y: Tensor, psr_db: float) -> Iterator[Contest]:
    from art.attacks import evasion
    from art.estimators.classification import PyTorchClassifier

    l2, linf = Budget.psr(x, psr_db), Budget.psr(x, psr_db, norm="linf")
    l2_eps, linf_eps, limit = l2.radius[0].item(), linf.radius[0].item(), 1.2 * x.abs().max().item()
    n_classes, quiet = model(x[:1]).shape[1], {"batch_size": batch_size(x), "verbose": False}

    def wrap(function, inputs):
        module, loss = nn.Sequential(Call(function)), nn.CrossEntropyLoss()
        return PyTorchClassifier(
            module, loss, inputs.shape[1:], n_classes, clip_values=(-limit, limit), device_type="cpu"
        )

    def contest(name, peer, inputs, wanted, ours, budget):
        return Contest(
            "ART",
            name,
            lambda: torch.as_tensor(peer.generate(inputs.numpy(), wanted.numpy())).reshape(x.shape),
            partial(ours, model, x, y, budget),
            partial(success, model, x, y, budget, None),
        )

    apgd = evasion.AutoProjectedGradientDescent(
        wrap(model, x), 2, l2_eps, 2 * l2_eps, max_iter=50, nb_random_init=1, **quiet
    )
    yield contest("Auto-PGD, L2", apgd, x, y, attacks.pgd, l2)

    tiles = x.reshape(len(x), 2, 8, -1)  # the Square attack takes only images
    on_tiles = wrap(lambda v: model(v.flatten(2)), tiles)
    square = evasion.SquareAttack(on_tiles, max_iter=500, eps=linf_eps, p_init=0.1, **quiet)
    yield contest("Square, L-inf", square, tiles, y, attacks.score_based, linf)

    features = outputs(model.features, x)
    guides = x[torch.cdist(features, features).masked_fill(y[:, None] == y, torch.inf).argmin(1)]
    mimic = evasion.FeatureAdversariesPyTorch(
        wrap(model.features, x), linf_eps, layer=0, max_iter=50, step_size=linf_eps / 10, **quiet
    )
    ours = partial(attacks.feature_match, features=model.features)
    yield contest("feature adversaries, L-inf", mimic, x, guides, ours, linf)

    # A universal waveform needs more power. Both are fitted on one half and sent against the other.
    fit, held, loud = slice(0, None, 2), slice(1, None, 2), Budget.psr(x, psr_db + 5)
    send = partial(attacks.universal, model, x[held], y[held], loud[held])

    def their_waveform():
        eps = loud.radius[0].item()
        step = {"norm": 2, "eps": eps / 3}
        peer = evasion.UniversalPerturbation(
            wrap(model, x), "fgsm", step, max_iter=5, eps=eps, norm=2, **quiet
        )
        peer.generate(x[fit].numpy())
        return send(waveform=torch.as_tensor(peer.noise[0]))

    def our_waveform():
        return send(waveform=attacks.fit_universal(model, x[fit], y[fit], loud[fit]))

    score = partial(success, model, x[held], y[held], loud[held], None)
    yield Contest("ART", "universal, L2, 5 dB more", their_waveform, our_waveform, score)


def compare(model: nn.Module, x: Tensor, y: Tensor, psr_db: float) -> None:
    """Print the table for frames that `model` classifies correctly."""
    # Peers take one radius for all frames, and would spend time on weight gradients.
    x = x / x.square().mean((1, 2), keepdim=True).sqrt()
    model.eval().requires_grad_(False)
    contests = list(foolbox_contests(model, x, y, psr_db))
    if importlib.util.find_spec("art"):
        contests += art_contests(model, x, y, psr_db)
    else:
        print("For four more rows: pip install adversarial-robustness-toolbox")
    print(f"{len(x)} frames at {psr_db:g} dB PSR\n| Peer | Its success | Ours |\n|---|---|---|")
    for contest in contests:
        peer, ours = contest.score(contest.peer()), contest.score(contest.ours())
        print(f"| {contest.library} {contest.attack} | {peer:.3f} | {ours:.3f} |", flush=True)


@click.command(help=__doc__)
@click.option("--model", "model_path", required=True, type=click.Path(exists=True))
@click.option("--data", "data_path", required=True, type=click.Path(exists=True))
@click.option("--frames", default=256, show_default=True)
@click.option("--psr-db", default=-15.0, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(model_path: str, data_path: str, frames: int, psr_db: float, seed: int) -> None:
    warnings.filterwarnings("ignore", module="art|foolbox")
    torch.manual_seed(seed)
    random.seed(seed)  # the peers draw from all three global states
    np.random.seed(seed)  # noqa: NPY002
    estimator, dataset = rfgrn.load_model(model_path), rfgrn.load_dataset(data_path)
    model, rows = estimator.as_torch(), split(dataset)[1]
    if dataset.snr_db is not None:
        rows = rows[dataset.snr_db[rows] >= 10]
    rows = np.random.default_rng(seed).permutation(rows)[: 4 * frames]
    x = torch.as_tensor(dataset.x[rows])
    y = outputs(model, x).argmax(1)
    right = torch.as_tensor(np.asarray(estimator.classes_)[y.numpy()] == dataset.labels[rows])
    compare(model, x[right][:frames], y[right][:frames], psr_db)


if __name__ == "__main__":
    main()
