"""The second network's training set: candidates from generated scenes, and what each really is."""

import numpy as np

from rfgrn.radio.box import as_array, overlaps, wrap
from rfgrn.radio.detection.association import KINDS, PART
from rfgrn.radio.detection.candidates import find_candidates
from rfgrn.radio.detection.graph import build_graph
from rfgrn.radio.detection.waterfall import pyramid
from rfgrn.radio.scenes import ARTEFACTS
from tools.detector.tiles import VISIBLE, clear_snrs, draw_scene


def owners(found, waterfalls, sources):
    """The source that each candidate is the whole or a part of, or -1, and whether it fits that closely."""
    if not sources:
        return np.full(len(found.boxes), -1), np.zeros(len(found.boxes), bool)
    rows, bins = np.array([(each.row_length, 1 / each.size) for each in waterfalls])[found.views].T[..., None]
    boxes, truth = (
        found.boxes[:, None],
        np.tile(as_array([source.box for source in sources]), (len(found.boxes), 1, 1)),
    )
    true_width = truth[..., 3].copy()
    truth[..., 3] = np.maximum(true_width, 2.5 * bins)  # as the candidate's waterfall shows it
    samples, band = overlaps(boxes, truth)
    durations = boxes[..., 1] - boxes[..., 0], truth[..., 1] - truth[..., 0]
    fits = durations[0] - samples < np.maximum(5 * rows, 0.5 * samples)
    fits &= (samples > 0) & (boxes[..., 3] < 2.2 * truth[..., 3]) & (band > 0.4 * boxes[..., 3])

    cycles = np.maximum(durations[1][0] * true_width[0] * [source.duty for source in sources], 1)
    visible = ~(clear_snrs(sources) * np.sqrt(cycles) < 0.7 * VISIBLE)
    is_sent = np.array([source.label not in ARTEFACTS for source in sources])
    shared = samples.clip(0) * band.clip(0)
    likeness = shared / (durations[0] * boxes[..., 3] + durations[1] * truth[..., 3] - shared)
    # A steady line, the passband or an image explains a box only if it is much like it.
    fits &= visible & (is_sent | (band > 0.4 * truth[..., 3]))
    labels, is_finest = np.array([source.label for source in sources]), bins == 1 / waterfalls[-1].size
    fits &= ~np.isin(labels, ("passband", "spur")) | (samples > durations[1] / 2)
    fits &= (labels != "spur") | is_finest
    merit = fits * likeness * np.where(is_sent, 1, 0.5) * (true_width / truth[..., 3]) ** 0.05
    owner = np.where(merit.any(1), merit.argmax(1), -1)

    # A box that holds a second transmission of about its width is a mixture.
    index = np.arange(len(owner)), owner
    holds = (
        (samples > 0.5 * np.minimum(*durations))
        & (band > 0.6 * truth[..., 3])
        & (boxes[..., 3] < 2.5 * truth[..., 3])
    )
    holds &= visible & is_sent & (true_width > true_width[index][:, None] / 2.5)
    holds[index] = False
    share, spare = (boxes[..., 3] / true_width)[index], (durations[0] - samples)[index]
    is_close = (
        (share > 0.4) & (share < 2.2) & (spare < 0.25 * samples[index]) & (samples > durations[1] / 4)[index]
    )
    return np.where(holds.any(1) & is_sent[owner], -1, owner), is_close


def targets_of(found, waterfalls, sources, neighbours):
    """Each candidate's kind, its log errors, and for each neighbour 1 to join, 0 not to, or -1 for either."""
    owner, is_close = owners(found, waterfalls, sources)
    names = [source.label if source.label in ARTEFACTS else "transmission" for source in sources]
    kinds = np.array([*map(KINDS.index, names), 0])[owner]
    boxes = found.boxes
    truth = np.vstack([as_array([source.box for source in sources]), (0, 1, 0, 1)])[owner]
    for place in np.flatnonzero(
        (kinds == 1) & ~is_close
    ):  # a fragment or a blurred box is not needed beside a close one
        wholes = boxes[(owner == owner[place]) & is_close]
        if overlaps(boxes[place], wholes)[0].clip(0).sum() > overlaps(boxes[place], truth[place])[0] / 2:
            kinds[place] = PART
    width = np.maximum(truth[:, 3], 4 / (truth[:, 1] - truth[:, 0]))
    off_band = abs(np.log(boxes[:, 3] / width)) + 2 * abs(wrap(boxes[:, 2] - truth[:, 2])) / width
    errors = np.log(np.column_stack([abs(boxes - truth)[:, :2] * width[:, None] + 1, off_band + 0.03]))
    known = (owner[:, None] >= 0) & (neighbours != np.arange(len(owner))[:, None])
    links = np.where(known, owner[:, None] == owner[neighbours], -1)
    return kinds, errors, links


def example(rng, weights):
    """The graph of one scene with its targets."""
    scene, overlapped = draw_scene(rng)
    iq = scene.samples / abs(scene.samples.view(np.float32)).max()
    waterfalls = pyramid(iq, overlapped=overlapped)
    found = find_candidates(waterfalls, len(iq), weights)
    graph = build_graph(iq, waterfalls, found)
    kinds, errors, links = targets_of(found, waterfalls, scene.sources, graph.neighbours)
    # Slivers are many, and the large, sure candidates that make or lose a row are few.
    cycles = (found.boxes[:, 1] - found.boxes[:, 0]) * found.boxes[:, 3]
    importance = np.clip((cycles / 150) ** 0.3, 0.6, 4) * (0.3 + found.evidence[:, 0])
    return graph._asdict() | {"kinds": kinds, "errors": errors, "links": links, "importance": importance}


def shard(seed, n_scenes, weights):
    """The examples of that many scenes end to end, and the number of candidates in each."""
    rng = np.random.default_rng(seed)
    examples = [example(rng, weights) for _ in range(n_scenes)]
    arrays = {name: np.concatenate([each[name] for each in examples]) for name in examples[0]}
    arrays = {
        name: values.astype(np.float16 if values.dtype.kind == "f" else np.int16)
        for name, values in arrays.items()
    }
    return arrays | {"sizes": np.array([len(each["kinds"]) for each in examples])}
