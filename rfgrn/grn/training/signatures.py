"""Learning the signature of each taught device from its recordings."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median, mode

import numpy as np

from rfgrn.data.batches import map_frames
from rfgrn.data.dataset import Dataset, Excerpt
from rfgrn.data.kinds import TUNED
from rfgrn.grn.model import Model
from rfgrn.grn.signature import Figures, Signature, best_clock, figures_of, mode_evidence
from rfgrn.radio.names import CLASSES_2016, CLASSES_2018, UNKNOWN, canonical_name, family
from rfgrn.radio.parameters.estimators import measure

_MOST_FRAMES, _MOST_EXCERPTS = 64, 256  # of a class, that are judged and measured
_RARE = 0.1  # of the transmissions, which may be mismeasured
_MANY_MODES = 4  # from so many on, a class is a kind of device, whose next one may have yet another rate


def signatures_of(data: Dataset, start: Model) -> dict[str, Signature]:
    """A signature for each class of recordings that is not named for a modulation, as `start` hears it."""
    if data.excerpts is None or start.classifier.kind is not TUNED:
        return {}
    return {
        name: _signature(data.subset(np.flatnonzero(data.y == label)), start)
        for label, name in enumerate(map(str, data.classes))
        if label in data.y and not _is_modulation(name)
    }


def rate_notes(data: Dataset) -> list[str]:
    """A note on the classes of recordings that have no sample rate."""
    if data.excerpts is None:
        return []
    timed = set(data.labels[[bool(excerpt and excerpt.rate_hz) for excerpt in data.excerpts]])
    names = [name for name in data.classes if name not in timed and not _is_modulation(name)]
    note = (
        f"The recordings of {', '.join(names)} have no sample rate, so other devices of the same modulation "
        "may get that name; give the rate."
    )
    return [note] if names else []


def _is_modulation(name: str) -> bool:
    """Such a class holds at any rate. A name that only ends in one, as gate-fsk does, is a device's."""
    name, its_family = canonical_name(name), family(name)
    is_listed = name in (*CLASSES_2016, *CLASSES_2018) or name.casefold() == its_family
    return is_listed or (its_family != UNKNOWN and (name.isalnum() or name.startswith(("AM-", "pi/"))))


def _signature(examples: Dataset, start: Model) -> Signature:
    assert examples.excerpts is not None
    modulation = _modulation(examples, start)
    timed = list(dict.fromkeys(excerpt for excerpt in examples.excerpts if excerpt and excerpt.rate_hz))
    excerpts = [timed[place] for place in _spaced(len(timed), _MOST_EXCERPTS)]
    figures = [_figures(excerpt, modulation) for excerpt in excerpts]
    clusters = _clusters(figures, family(modulation))
    recordings = [{excerpts[place].recording for place in cluster} for cluster in clusters]
    # Good and Turing's estimate, from the modes that only one recording showed.
    once = sum(len(each) == 1 for each in recordings) / max(sum(map(len, recordings)), 1)
    is_varied = min(len(clusters), len(set().union(*recordings))) >= _MANY_MODES
    return Signature(
        modulation,
        [_typical([figures[place] for place in cluster]) for cluster in clusters],
        [len(cluster) / sum(map(len, clusters)) for cluster in clusters],
        once if is_varied else 0.0,
    )


def _spaced(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _modulation(examples: Dataset, start: Model) -> str:
    """The likeliest family of the frames, or the class that holds most of it."""
    frames = examples.subset(_spaced(len(examples), _MOST_FRAMES)).x
    posterior = map_frames(start.classifier, frames, start.device).exp().mean(0).tolist()
    families = defaultdict[str, dict[str, float]](lambda: defaultdict(float))
    for name, probability in zip(map(start.modulation_of, start.classes), posterior, strict=True):
        families[family(name)][name] += probability
    likeliest, members = max(families.items(), key=lambda entry: sum(entry[1].values()))
    name = max(members, key=members.__getitem__)
    return name if likeliest != UNKNOWN and 2 * members[name] > sum(members.values()) else likeliest


def _figures(excerpt: Excerpt, modulation: str) -> Figures:
    assert excerpt.rate_hz
    found = measure(excerpt.samples, excerpt.box, modulation, family(modulation))
    return figures_of(found, excerpt.box, excerpt.rate_hz)


def _clusters(figures: Sequence[Figures], its_family: str) -> list[list[int]]:
    """The places of the transmissions of each mode, from the commonest.

    Where a clock usually shows, a transmission without it is left out, since its mode would fit any rate.
    """
    clocks = Counter(map(best_clock, figures))
    usual = best_clock({name: 1 for name, count in clocks.items() if name and count > _RARE * len(figures)})
    clusters: list[list[int]] = []
    for place in sorted(range(len(figures)), key=lambda place: -len(figures[place])):
        if usual is None or usual in figures[place]:
            fits = [mode_evidence(figures[place], figures[each[0]], its_family) for each in clusters]
            if max(fits, default=0) > 0:
                clusters[int(np.argmax(fits))].append(place)
            else:
                clusters.append([place])
    return sorted(clusters, key=len, reverse=True)


def _typical(figures: Sequence[Figures]) -> dict[str, float | str]:
    """The median of each figure that is not rare among them, or its commonest word."""
    values = defaultdict(list)
    for each in figures:
        for name, value in each.items():
            values[name].append(value)
    return {
        name: mode(found) if isinstance(found[0], str) else median(map(float, found))
        for name, found in values.items()
        if len(found) > _RARE * len(figures)
    }
