"""From the second network's verdicts on candidates to one box for each transmission."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import special

from rfgrn.radio.box import Box, as_array, meeting, overlaps, wrap
from rfgrn.radio.detection.candidates import Candidates
from rfgrn.radio.detection.graph import Graph
from rfgrn.radio.detection.networks import Weights, associate

KINDS = ("nothing", "transmission", "spur", "image", "static", "passband", "part")
TRANSMISSION, PART = 1, 6  # a part belongs to a transmission that another candidate shows better
N_ERRORS = 3  # the log errors that the network expects in a candidate's start, stop and band
_WHOLE_BAND = np.log(0.5)  # a larger expected error of the band is that of a tone or a line
# These five were chosen on development scenes, ours and others'.
# The first two are shares of `least_chance`.
_MEMBER = 1.2  # the least chance, for a candidate, of being a transmission or a part of one
_NEEDED = 0.4  # and of being needed for its box
_LINK = 0.5  # the log odds that a link must have, since a wrong one costs two rows
_OTHERS = 0.5  # where any of several candidates may be the whole, so much of the others' chances is added
_SAY = 0.4  # of the likeliest member's chance: a less likely one has no say in the box
_NOTED = 0.05  # of `least_chance`: a steady hump is more often ripple, but worth a note from this chance
_SPIKE = 0.02  # cycles a sample; a hump nearer to 0 Hz is the spike's
_SURE, _FEWEST_PARTS = 0.95, 4  # so many candidates, each so likely to belong to a transmission, imply one
_PAUSE_CYCLES, _PAUSE_DURATIONS = 3000, 10  # two candidates are not linked across a pause longer than both


class Detection(NamedTuple):
    """One of `KINDS` or "doubtful", before it is confirmed and measured.

    Attributes
    ----------
    slack : (float, float)
        By how many samples its start and its stop are expected to be off.
    pulsed : bool
        Whether it has gaps.
    chance : float
        That it is of this kind, as the network sees it.
    """

    kind: str
    box: Box
    slack: tuple[float, float]
    pulsed: bool
    chance: float


def detections(found: Candidates, graph: Graph, weights: Weights, least_chance: float) -> list[Detection]:
    """The transmissions that have this chance, the "doubtful" that fall short of it, and the artefacts."""
    said, links = associate(weights, *graph)
    chances, errors = special.softmax(said[:, : len(KINDS)], 1), said[:, len(KINDS) :]
    is_needed = chances[:, TRANSMISSION] > _NEEDED * least_chance
    is_member = is_needed & (chances[:, [TRANSMISSION, PART]].sum(1) > min(_MEMBER * least_chance, 0.9))
    likeliest = chances.argmax(1)
    kinds = np.where(is_member, TRANSMISSION, likeliest * ~np.isin(likeliest, (TRANSMISSION, PART)))

    own, other = found.boxes[:, None], found.boxes[graph.neighbours]
    pause, longer = -overlaps(own, other)[0], np.maximum(*(box[..., 1] - box[..., 0] for box in (own, other)))
    links[pause > np.maximum(_PAUSE_CYCLES / own[..., 3], _PAUSE_DURATIONS * longer)] = 0

    def joined(kind: str, chance: float, members: np.ndarray) -> Detection:
        return _joined(
            kind, min(chance, 1), found.boxes[members], errors[members], found.evidence[members, 2]
        )

    durations = found.boxes[:, 1] - found.boxes[:, 0]
    offsets, widths = found.boxes[:, 2:].T
    is_hump = (durations == durations.max()) & (widths < 1 / 3) & (abs(offsets) + widths / 2 > _SPIKE)
    is_doubtful = is_needed | (is_hump & (chances[:, TRANSMISSION] > _NOTED * least_chance))
    detected = [joined("doubtful", 0, place) for place in np.argwhere(is_doubtful & (kinds == 0))]
    for members in map(np.array, _clusters(kinds, graph.neighbours, links - _LINK)):
        kind = kinds[members[0]]
        each = chances[members, kind]
        members = members[each > _SAY * each.max()]
        if kind == TRANSMISSION:
            chance = each.max() + _OTHERS * (each.sum() - each.max())
            detected.append(joined("transmission" if chance > least_chance else "doubtful", chance, members))
        elif each.max() > 0.5:
            detected.append(joined(KINDS[kind], each.max(), members))
    is_sure = chances[:, [TRANSMISSION, PART]].sum(1) > max(_SURE, least_chance)
    return _with_wholes(detected, found.boxes[is_sure])


def _with_wholes(detected: list[Detection], parts: np.ndarray) -> list[Detection]:
    """`detected`, with a doubtful box made a transmission where sure `parts` would be left without one.

    The pulses of a strong message are each a part, and its views share the chance of being the whole.
    """
    sent = as_array([each.box for each in detected if each.kind == "transmission"])
    doubtful = [place for place, each in enumerate(detected) if each.kind == "doubtful"]
    for place in sorted(doubtful, key=lambda place: sum(detected[place].slack)):
        box = detected[place].box
        start, stop, offset, _ = parts[meeting(box, parts)].T
        is_own = (stop - start < box.duration / 2) & (abs(wrap(offset - box.offset)) < box.bandwidth / 2)
        if is_own.sum() >= _FEWEST_PARTS and not len(meeting(box, sent)):
            detected[place] = detected[place]._replace(kind="transmission", chance=_SURE)
            sent = np.vstack([sent, as_array([box])])
    return detected


def _clusters(kinds: np.ndarray, neighbours: np.ndarray, links: np.ndarray) -> list[list[int]]:
    """Agglomerative clustering: the surest link first, if all links between its sides agree on balance."""
    own, place = np.nonzero((kinds[:, None] == kinds[neighbours]) & (kinds[:, None] > 0))
    order = np.argsort(-links[own, place], kind="stable")
    edges = list(
        zip(*(part[order].tolist() for part in (own, neighbours[own, place], links[own, place])), strict=True)
    )
    cluster = list(range(len(kinds)))
    members = {index: [index] for index in np.flatnonzero(kinds).tolist()}
    balance: defaultdict[int, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
    for first, second, log_odds in edges:
        balance[first][second] += log_odds
        balance[second][first] += log_odds
    for first, second, log_odds in edges:
        if log_odds <= 0:
            break
        small, large = sorted((cluster[first], cluster[second]), key=lambda index: len(members[index]))
        if small != large and balance[large][small] > 0:
            for other, total in balance.pop(small).items():
                if other != small:
                    del balance[other][small]
                    balance[other][large] += total
                    balance[large][other] += total
            for index in members[small]:
                cluster[index] = large
            members[large] += members.pop(small)
    return list(members.values())


def _joined(kind: str, chance: float, boxes: np.ndarray, errors: np.ndarray, pulsed: np.ndarray) -> Detection:
    """Each side from the candidate that is surest of it. If none has the whole band, it takes in all."""
    start, stop, offset, width = boxes.T
    first = np.where(start < stop.min(), errors[:, 0], np.inf).argmin()
    last = np.where(stop > np.maximum(start.max(), start[first]), errors[:, 1], np.inf).argmin()
    best = (errors[:, 2] - np.log(stop - start) / 4).argmin()
    apart = wrap(offset - offset[best])
    parts = (abs(apart) > np.maximum(width, width[best]) / 2) & (errors[best, 2] > _WHOLE_BAND)
    parts[best] = True
    low, high = (apart - width / 2)[parts].min(), (apart + width / 2)[parts].max()
    middle = float(wrap(offset[best] + (low + high) / 2))
    box = Box(
        int(start[first]),
        max(int(np.ceil(stop[last])), int(start[first]) + 1),
        middle,
        min(float(high - low), 1),
    )
    slack = np.exp([errors[first, 0], errors[last, 1]]) / box.bandwidth
    is_pulsed = np.average(pulsed, weights=stop - start) > 0.5 or (stop - start).sum() < 0.8 * box.duration
    return Detection(kind, box, tuple(slack), bool(is_pulsed), float(chance))
