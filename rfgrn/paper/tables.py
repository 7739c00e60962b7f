"""Table 1, the ablation, and the sensitivity to the priors."""

import numpy as np

from rfgrn.grn.head import ClassDensities
from rfgrn.paper import threats
from rfgrn.paper.bench import BASE, GRN, Bench
from rfgrn.paper.results import Cell, Finding
from rfgrn.paper.target import default_grn
from rfgrn.paper.trials import cell, surrogate
from rfgrn.sweep.statistics import Estimate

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


def table_1(benches: list[Bench]) -> Finding:
    """The GRN and its base network under the paper's black-box attacks, and the surrogate as a control."""
    cells, notes = [], []
    for bench in benches:
        for entrant in (bench.grn(), bench.base(), surrogate(bench)):
            published = dict(zip(_TABLE_1, _PUBLISHED.get((bench.title, entrant.name), ()), strict=False))
            row = f"{bench.title}, {entrant.name}"
            cells += [
                cell(bench, entrant, threat, row=row, paper=published.get(threat)) for threat in _TABLE_1
            ]
        notes += [bench.scale_of(bench.base()), bench.scale_of(surrogate(bench))]
    steps, searches = benches[0].job.scale.carlini_wagner
    notes += [
        "Every attack is made on the surrogate, so its own rows show that the attacks work. "
        f"Carlini-Wagner has {searches} searches of {steps} steps from a constant of 10. PGD has 7 steps: "
        "the paper's eps of 1 and step of 2 are read as grey levels, and in the last column literally."
    ]
    return Finding("Table 1: accuracy under black-box attack", notes, cells)


def ablation(bench: Bench) -> Finding:
    """Each half of the method apart, both, and our default, against weak and strong attackers."""
    entrants = (bench.base(), bench.soft_labels(), bench.map_head(), bench.grn(), default_grn(bench))
    cells = [cell(bench, entrant, threat, row=entrant.name) for entrant in entrants for threat in _ABLATION]
    notes = [
        bench.scale_of(entrants[0]),
        bench.scale_of(entrants[-1]),
        "In the worst case, an image must withstand FGSM, PGD on the margin and feature matching.",
    ]
    return Finding(f"Ablation on {bench.title}", notes, cells)


def sensitivity(bench: Bench) -> Finding:
    """The GRN with the Dirichlet process's η and the beta process's a/b ten times lower and higher."""
    cells = []
    for row, prior in _PRIORS.items():
        entrant = bench.grn(**prior)
        head = entrant.model.classifier.head
        assert isinstance(head, ClassDensities)
        cells += [
            Cell(row, "Components a class", _spread([len(m.weights) for m in head.mixtures])),
            Cell(row, "Their mean rank", _spread([m.ranks.mean() for m in head.mixtures])),
            *(cell(bench, entrant, t, row=row) for t in (threats.CLEAN, threats.FGSM, threats.WHITE_FGSM)),
        ]
    notes = [
        bench.scale_of(bench.grn()),
        "Each row has its own input densities, network and head."
        if bench.job.scale.retrain_for_priors
        else "All rows share one network; the prior changes only the feature densities of its head.",
        "The first two columns describe the feature densities, with their range over the classes.",
    ]
    return Finding(f"Sensitivity to η and a/b on {bench.title}", notes, cells)


def _spread(values: list[float]) -> Estimate:
    return Estimate(len(values), float(np.mean(values)), float(min(values)), float(max(values)))
