"""The end-to-end curves as sentences, table rows and figures: found, right family and right class."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from rfgrn.report.drawing import COLOURS, WIDTH, accuracy_axes, curve, legend, panels
from rfgrn.sweep.results import MEASURES, EndToEnd, EndToEndResult
from rfgrn.sweep.settings import ATTACKS, CLEAN, NOISE, WORST, Settings
from rfgrn.sweep.statistics import Estimate

SHARE = 0.9  # of signals, at a threshold: the usual probability of detection at which sensitivity is quoted
_WEAK_CLASS, _NAMED = 0.5, 5
_FEW_SIGNALS = 100  # fewer leave an interval wider than about 10 points each way
_CHANCE = "Share of signals"


def verdict(result: EndToEndResult) -> list[str]:
    """For each model: how well it does on strong signals, its sensitivity, and what an attacker can do."""
    sentences = []
    for model in result.models:
        from_db, strong = model.strong
        found, family, label = (model.outcome(measure).accuracy(strong).value for measure in MEASURES)
        sentences += [
            f"With the model {model.name}, from {from_db:g} dB SNR in the signal's own band, {found:.0%} of "
            f"signals are found, {family:.0%} get the right family and {label:.0%} the right class "
            f"({strong.sum():,} signals of {len(model.by_class)} classes).",
            *(
                f"{length.capitalize()} signals, of time-bandwidth product {result.cycles[length]:,}: "
                f"{sensitivity(model, signals)}."
                for length, signals in model.by_length.items()
            ),
            *_weak_classes(model, strong),
            *_under_attack(model, result.settings),
        ]
    return [*sentences, *result.caveats]


def sensitivity(model: EndToEnd, signals: np.ndarray | bool = True) -> str:
    """A clause on the SNR that each measure needs."""

    def needs(measure: str) -> str:
        snr_db = model.threshold_db(measure, SHARE, signals)
        if snr_db is None:
            return f"is not reached by {model.snr_db.max():g} dB"
        return f"takes {snr_db:g} dB" + " or less" * bool(snr_db == model.snr_db.min())

    return (
        f"{SHARE:.0%} detection {needs('found')}, {SHARE:.0%} right family {needs('family')}, "
        f"and {SHARE:.0%} right class {needs('class')}"
    )


def _weak_classes(model: EndToEnd, strong: np.ndarray) -> list[str]:
    """Those whose whole interval lies under a half."""
    right = {name: model.outcome("class").accuracy(strong & own) for name, own in model.by_class.items()}
    weak = sorted(
        (name for name in right if right[name].high < _WEAK_CLASS), key=lambda name: right[name].value
    )
    listed = ", ".join(f"{name} ({right[name].value:.0%})" for name in weak[:_NAMED])
    more = f" and {len(weak) - _NAMED} more" * (len(weak) > _NAMED)
    return [f"Even from {model.strong[0]:g} dB it mostly misses {listed}{more}."] * bool(weak)


def attacked_signals(model: EndToEnd, settings: Settings) -> np.ndarray:
    """A mask of the strong signals that were attacked."""
    rows = model.outcome("class", WORST, settings.psr_db[0]).rows
    return model.strong[1] & np.isin(np.arange(len(model.snr_db)), rows)


def _under_attack(model: EndToEnd, settings: Settings) -> list[str]:
    from_db, tried = model.strong[0], attacked_signals(model, settings)
    if not tried.any():
        return [f"No signal from {from_db:g} dB was attacked; attack more frames for a figure."]

    def shares(attack: str, psr_db: float | None) -> str:
        family, label = (model.outcome(m, attack, psr_db).accuracy(tried).value for m in ("family", "class"))
        return f"{family:.0%} and {label:.0%}"

    attacked = ", and to ".join(f"{shares(WORST, level)} at {level:g} dB PSR" for level in settings.psr_db)
    return [
        f"On {tried.sum():,} signals from {from_db:g} dB SNR, a jammer that knows model and signal "
        f"takes the right family and class from {shares(CLEAN, None)} to {attacked}. "
        "PSR is its power over the received power. Each signal counts with its worst case."
        + " These are few signals, so read the intervals."
        * bool(tried.sum() < _FEW_SIGNALS)
    ]


def stages(settings: Settings) -> dict[str, str]:
    """The attacks in the order that a signal meets them, with a row title for each."""
    names = [name for name in settings.attacks if name != NOISE]
    return {name: ("also " if place else "") + ATTACKS[name] for place, name in enumerate(names)}


def table(models: Sequence[EndToEnd]) -> Iterator[tuple[dict[str, object], Estimate]]:
    """Clean and worst-case curves for each length and class. An empty length or class is all of them."""
    for model in models:
        everything = {"": np.ones(len(model.labels), bool)}
        groups = [
            (length, label, of_length & of_class)
            for length, of_length in (everything | model.by_length).items()
            for label, of_class in (everything | model.by_class).items()
            if not length or len(model.by_length) > 1
        ]
        for measure, outcomes in model.outcomes.items():
            for outcome in (outcome for outcome in outcomes if outcome.attack in (CLEAN, WORST)):
                for length, label, signals in groups:
                    row = {"model": model.name, "measure": measure, "length": length, "class": label}
                    for snr_db, estimate in model.curve(outcome, signals).items():
                        yield (
                            row | {"attack": outcome.attack, "psr_db": outcome.budget, "snr_db": snr_db},
                            estimate,
                        )


def figures(models: Sequence[EndToEnd]) -> Iterator[tuple[str, Figure]]:
    """Each model's figures, by file stem."""
    for number, model in enumerate(models, 1):
        yield f"end-to-end-{number}", _against_snr(model)
        yield f"end-to-end-classes-{number}", _by_class(model)
        if len(model.outcomes["class"]) > 1:
            yield f"end-to-end-attacked-{number}", _attacked(model)


def _against_snr(model: EndToEnd) -> Figure:
    figure, grid = panels(len(model.by_length), height=3.8)
    for axes, (length, signals) in zip(grid, model.by_length.items(), strict=True):
        for (measure, title), colour in zip(MEASURES.items(), COLOURS, strict=False):
            points = model.curve(model.outcome(measure), signals)
            curve(axes, list(points), points.values(), title, colour, "o-", band=True)
        accuracy_axes(axes, title=f"{model.name}, {length} signals", xlabel="SNR (dB)", ylabel=_CHANCE)
    legend(figure, grid[0], columns=3)
    return figure


def _attacked(model: EndToEnd) -> Figure:
    figure, grid = panels(2 * len(model.by_length), height=3.0)
    places = iter(grid)
    for measure in ("family", "class"):
        for length, signals in model.by_length.items():
            axes = next(places)
            worst = [outcome for outcome in model.outcomes[measure] if outcome.attack == WORST]
            tried = signals & np.isin(np.arange(len(signals)), worst[0].rows)
            for place, outcome in enumerate([model.outcome(measure), *worst]):
                title = "clean" if outcome.budget is None else f"worst case at {outcome.budget:g} dB PSR"
                if points := model.curve(outcome, tried):
                    curve(
                        axes,
                        list(points),
                        points.values(),
                        title,
                        COLOURS[place % len(COLOURS)],
                        "o-",
                        band=True,
                    )
            accuracy_axes(
                axes,
                title=f"{MEASURES[measure].capitalize()}, {length} signals",
                xlabel="SNR (dB)",
                ylabel=_CHANCE,
            )
    legend(figure, max(grid, key=lambda axes: len(axes.lines)), columns=4)
    return figure


def _by_class(model: EndToEnd) -> Figure:
    """A map for each measure and length, with a row for each class."""
    classes, levels, lengths = model.by_class, np.unique(model.snr_db).tolist(), model.by_length
    figure = Figure((WIDTH, 1.3 + 0.17 * min(max(len(classes), 6), 100)), layout="constrained")
    grid = figure.subplots(1, len(MEASURES) * len(lengths), sharey=True)
    maps = [(measure, length) for measure in MEASURES for length in lengths]
    for axes, (measure, length) in zip(grid, maps, strict=True):
        curves = (model.curve(model.outcome(measure), lengths[length] & own) for own in classes.values())
        cells = [
            [points[level].value if level in points else np.nan for level in levels] for points in curves
        ]
        image = axes.imshow(cells, vmin=0, vmax=1, aspect="auto", interpolation="none")
        every = 1 + len(levels) * len(lengths) // 10
        axes.set_xticks(range(0, len(levels), every), [f"{level:g}" for level in levels[::every]], size=8)
        axes.set(title=MEASURES[measure] + f",\n{length}" * (len(lengths) > 1), xlabel="SNR (dB)")
    grid[0].set_yticks(range(len(classes)), [name[:24] for name in classes], size=8)
    figure.colorbar(image, ax=grid, label=_CHANCE, aspect=40, pad=0.01)
    return figure
