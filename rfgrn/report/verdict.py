"""A sweep in a few sentences."""

import numpy as np

from rfgrn.sweep.alarms import alarms
from rfgrn.sweep.results import ModelResult, SweepResult
from rfgrn.sweep.settings import NOISE, WORST
from rfgrn.sweep.statistics import Estimate

_FEW_FRAMES = 400  # fewer leave an interval wider than about 5 points each way
_USABLE_SHARE = 0.9


def verdict(result: SweepResult) -> list[str]:
    """What the first model achieves, how the others compare, and what limits trust in that."""
    first, (band, strongest) = result.models[0], result.strongest
    budgets, examples, level = result.budgets, result.examples, result.budgets.headline
    clean, worst = first.outcome(), first.outcome(WORST, level)
    where = "" if np.isnan(result.snr_db).all() else f" at SNRs {band}"
    overall = (
        f", and {clean.accuracy(result.everything).value:.1%} over all SNRs" if len(result.bands) > 1 else ""
    )
    tried = worst.rows[strongest[worst.rows]]
    before, after, noisy = (
        outcome.at(tried).mean() for outcome in (clean, worst, first.outcome(NOISE, level))
    )
    met = "attacks" if first.is_white_box else "black-box attacks"
    sentences = [
        f"{first.name} names {clean.accuracy(strongest).value:.1%} of {examples} correctly{where}{overall}."
        + _usable_snr(result, first),
        f"An attacker at {budgets.text(level)} takes it from {before:.1%} to {after:.1%} on {len(tried):,} "
        f"{examples}{where}, counting each one's worst case over the {met} run. "
        f"Noise of the same {budgets.strength} leaves {noisy:.1%}.",
    ]
    sentences += [
        f"Beside {other.name}, it is {_standing(clean.lead_over(other.outcome(), result.everything))} on all "
        f"clean {examples}, and {_standing_attacked(result, first, other)}."
        for other in result.models[1:]
    ]
    sentences += result.caveats
    if len(tried) < _FEW_FRAMES:
        sentences.append(
            f"The attacked figures rest on only {len(tried)} {examples}, so read their intervals."
        )
    if flagged := [model.name for model in result.models if alarms(result, model)]:
        sentences.append(
            f"There are signs of masked gradients in {', '.join(flagged)}: robustness may be overstated."
        )
    return sentences


def _usable_snr(result: SweepResult, model: ModelResult) -> str:
    """The SNR from which accuracy stays near that of the strongest band, if it lies below that band."""
    _, strongest = result.strongest
    floor, lowest = _USABLE_SHARE * model.outcome().accuracy(strongest).value, None
    for snr_db, frames in reversed(result.levels.items()):
        estimate = model.outcome().accuracy(frames)
        if estimate.value < floor or estimate.n < _FEW_FRAMES / 4:
            break
        lowest = snr_db
    if lowest is None or not lowest < result.snr_db[strongest].min():
        return ""
    return f" It stays above {floor:.0%} down to {lowest:g} dB."


def _standing_attacked(result: SweepResult, first: ModelResult, other: ModelResult) -> str:
    """Like with like: a model would gain in its worst case merely by giving no gradients."""
    level, (_, strongest) = result.budgets.headline, result.strongest
    attack = WORST if first.is_comparable_with(other) else "gradient-free"
    standing = _standing(first.outcome(attack, level).lead_over(other.outcome(attack, level), strongest))
    if attack == WORST:
        return f"{standing} under that attacker"
    return (
        f"{standing} under the {attack} attack. Their worst cases cannot be compared, since "
        f"{(other if first.is_white_box else first).name} gives no gradients"
    )


def _standing(lead: Estimate) -> str:
    if lead.low <= 0 <= lead.high:
        return f"not measurably different ({100 * lead.value:+.1f} points)"
    return f"{100 * abs(lead.value):.1f} points {'better' if lead.value > 0 else 'worse'}"
