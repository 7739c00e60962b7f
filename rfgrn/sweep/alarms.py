"""Signs that a model hides its gradients, and so looks more robust than it is (Athalye et al. 2018)."""

from rfgrn.sweep.results import ModelResult, SweepResult
from rfgrn.sweep.settings import NOISE

# The first of each pair has less knowledge or fewer steps, and should never do better.
_WEAKER_AND_STRONGER = [
    ("fgsm", "pgd"),
    ("fgsm-surrogate", "fgsm"),
    ("fgsm-surrogate", "pgd"),
    ("gradient-free", "pgd"),
    ("feature-match", "pgd"),
    (NOISE, "fgsm"),
    (NOISE, "pgd"),
]
_MOST_SURVIVORS = 0.02


def alarms(result: SweepResult, model: ModelResult) -> list[str]:
    """One sentence for each sign. An attack beats another only beyond the 95% paired interval."""
    found, (_, strongest), budgets = [], result.strongest, result.budgets
    if model.blind.any():
        found.append(
            f"Its gradient is not finite, or is zero, on {model.blind.sum():,} of {len(model.blind):,} "
            f"{result.examples}, so attacks on those had only its scores to go by."
        )
    for weaker, stronger in _WEAKER_AND_STRONGER:
        if not {weaker, stronger} <= set(model.attacks):
            continue
        for level in budgets.levels:
            gap = model.outcome(stronger, level).lead_over(model.outcome(weaker, level), strongest)
            if gap.low > 0:
                found.append(
                    f"At {budgets.text(level)}, {budgets.titles[weaker]} beats {budgets.titles[stronger]} "
                    f"by {100 * gap.value:.1f} points."
                )
                break
    if model.unbounded and (survivors := model.unbounded.accuracy(strongest)).value > _MOST_SURVIVORS:
        found.append(f"PGD with {budgets.unbounded_text} leaves {survivors.value:.0%} of them right.")
    return found
