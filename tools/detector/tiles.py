"""The first network's training set: tiles of generated scenes' waterfalls, and what it should say on them."""

import numpy as np

from rfgrn.radio.box import as_array, overlaps
from rfgrn.radio.detection.candidates import REACH, USUAL_WIDTH, active_cells
from rfgrn.radio.detection.waterfall import CELL, N_FEATURES, SIZES, pyramid
from rfgrn.radio.dsp import bridged
from rfgrn.radio.scenes import generate_scene

SHAPES = {"narrow": (64, 4), "short": (16, 32), "square": (32, 32)}  # rows and columns of cells
N_TARGETS = 8  # those of `Outputs`, then the weights of the score's loss and of the box's
VISIBLE = 6  # standard deviations; a fainter signal is neither asked for nor held against the network
# The generator's own mix, and more of what is common on the air and hard to tell from something else
_MIX = (
    (0.28, {}),
    (0.07, {"transmitters": 0}),
    (0.02, {"transmitters": 3, "traffic": "raster", "kind": "OOK"}),
    (0.01, {"transmitters": 3, "traffic": "raster", "kind": "AM-SSB"}),
    (0.04, {"flawed": False}),
    (0.06, {"transmitters": 1, "traffic": "raster"}),
    (0.06, {"transmitters": 1, "traffic": "multiplex"}),
    (0.09, {"transmitters": 1, "traffic": "single", "kind": "OOK"}),
    (0.10, {"transmitters": 1, "traffic": "packets", "kind": "OOK"}),
    (0.02, {"transmitters": 1, "traffic": "packets", "kind": "Wi-Fi"}),
    (0.04, {"transmitters": 1, "traffic": "single"}),
    (0.02, {"transmitters": 1, "traffic": "single", "kind": "CPFSK"}),
    (0.02, {"transmitters": 1, "traffic": "single", "kind": "AM-DSB"}),
    (0.02, {"transmitters": 1, "traffic": "single", "kind": "pulse"}),
    (0.01, {"transmitters": 1, "traffic": "single", "kind": "chirped radar"}),
    (0.01, {"transmitters": 4, "traffic": "single", "kind": "carrier"}),
    (0.10, {"transmitters": 6, "traffic": "single"}),
    (0.01, {"transmitters": 5, "traffic": "single", "kind": "OOK"}),
    (0.02, {"transmitters": 3, "traffic": "single", "kind": "AM-SSB"}),
)
_LONGEST_GAP = 12  # rows; pulses further apart are boxes of their own to this network


def draw_scene(rng):
    """A scene of a random length, and whether its frames are to overlap."""
    octave = rng.choice(np.arange(9, 21), p=np.array([1, 2, 3, 4, 8, 13, 19, 22, 16, 8, 3, 1]) / 100)
    settings = _MIX[rng.choice(len(_MIX), p=[share for share, _ in _MIX])][1]
    if settings == {"transmitters": 0}:  # noise is hardest to tell in a short capture
        octave = min(octave, rng.integers(9, 19))
    length, overlapped = int(2 ** (octave + rng.random())), bool(octave < 15 or rng.random() < 0.8)
    return generate_scene(length, rng, **settings), overlapped


def clear_snrs(sources):
    """Each source's SNR as a ratio, with the transmissions that cover it counted as noise."""
    boxes = as_array([source.box for source in sources])
    snrs = 10 ** (np.array([source.box.snr_db for source in sources]) / 10)
    covering = np.nan_to_num(snrs) * [source.duty * (source.label != "passband") for source in sources]
    noise = 1 + np.array([source.distortion for source in sources])
    for place, box in enumerate(boxes):
        samples, band = overlaps(box, boxes)
        share = samples.clip(0) * band.clip(0) / ((box[1] - box[0]) * box[3])
        share[place] = 0
        noise[place] += np.where(share > 0.5, share, 0) @ covering
    return snrs / noise


def targets_of(waterfall, sources, snrs):
    """(n_rows, n_columns, N_TARGETS) for the cells of a waterfall. The smallest signal gets a shared cell."""
    targets = np.zeros((*waterfall.cells.shape, N_TARGETS), np.float32)
    targets[..., 6] = 1
    marks = []
    places = zip(*waterfall.pixels(as_array([source.box for source in sources])), strict=True)
    for source, snr, (first, last, middle, width) in zip(sources, snrs, places, strict=True):
        if source.label == "passband" and waterfall.fast is None:
            continue  # or wide packets would seem to go on between themselves
        if width > 48 or (_wanted(waterfall, last - first, width) is False and source.pulses is None):
            continue
        spans = np.array([[0, 1]]) if source.pulses is None else source.pulses
        for start, stop in bridged(first + (last - first) * spans, _LONGEST_GAP):
            wanted = _wanted(waterfall, stop - start, width)
            looks = waterfall.looks(min(stop - start, 64), max(width, 1))
            deflection = snr * source.duty * min(width / 2, 1) * min(stop - start, 1) * looks**0.5
            if wanted is not False and not deflection < VISIBLE / 3:
                wanted = bool(wanted and deflection > VISIBLE)
                marks += [
                    (wanted, -width * (stop - start), start, stop, *part, source.duty < 0.9)
                    for part in _unwrapped(middle, max(width, 2), waterfall.size)
                ]
    for wanted, _, *place in sorted(marks):
        _mark(targets, wanted, *place)
    return targets


def _wanted(waterfall, rows, width):
    """Whether a signal of this size is this waterfall's to find; None where either answer will do."""
    is_slow = waterfall.fast is not None
    shortest = 2 if is_slow else int(waterfall.size > SIZES[0])
    if rows < shortest / 2:
        return False
    if width < 3 and (is_slow or not (waterfall.is_finest or rows < 12)):
        return None if width > 2 or (not is_slow and rows < 20) else False
    return True if rows >= shortest and width <= 32 else None


def _unwrapped(middle, width, size):
    """The middle and width of each part of a band that runs past the waterfall's edge."""
    if width / 2 <= middle <= size - width / 2:
        return [(middle, width)]
    if width > 0.8 * size:
        return [(size / 2, width)]
    edges = [
        np.clip([middle - width / 2 + turn, middle + width / 2 + turn], 0, size) for turn in (-size, 0, size)
    ]
    return [(edge.mean(), edge[1] - edge[0]) for edge in edges if edge[1] - edge[0] > 0.2 * width]


def _mark(targets, wanted, start, stop, middle, width, pulsed):
    near = max(CELL / 2, 0.12 * width)
    reach = near + 1 + 0.12 * width
    rows = np.arange(max(int(start // CELL), 0), min(int(stop // CELL) + 1, len(targets)))
    columns = np.arange(
        max(int((middle - reach) // CELL), 0), min(int((middle + reach) // CELL) + 1, targets.shape[1])
    )
    columns = columns[abs(CELL * (columns + 0.5) - middle) <= reach]
    if not len(rows) or not len(columns):
        return
    place = targets[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    shift, centres = middle - CELL * (columns + 0.5), CELL * (rows[:, None] + 0.5)
    inside = np.minimum(stop, centres + CELL / 2) - np.maximum(start, centres - CELL / 2)
    core = (inside >= min(CELL / 2, (stop - start) / 2)) & (abs(shift) <= near) & wanted
    mine = core | (place[..., 0] == 0)
    before, after = (np.minimum(rows_away, REACH) / CELL for rows_away in (centres - start, stop - centres))
    weight = np.where(np.minimum(before, after) < 2, 2, 1) * (1.5 if stop - start < 8 else 1)
    values = (core, shift / CELL, np.log(width / USUAL_WIDTH), before, after, pulsed, core * weight)
    values += (np.where(core, 1, 0.3 * wanted * (inside > 0.5)) * weight,)
    for index, value in enumerate(values):
        np.copyto(place[..., index], value, where=mine)


def tiles_of(rng):
    """The shape's name and a tile, features then targets, for some places in one scene."""
    scene, overlapped = draw_scene(rng)
    snrs = clear_snrs(scene.sources)
    for waterfall in pyramid(scene.samples / abs(scene.samples).max(), overlapped=overlapped):
        count, width = waterfall.cells.shape
        name = "narrow" if waterfall.size == SIZES[0] else "short" if count <= 20 else "square"
        targets, (rows, columns) = targets_of(waterfall, scene.sources, snrs), SHAPES[name]
        channels = (targets[..., 0] > 0).sum(1).max()
        ends = targets[..., 6] > 1  # of signals, which are rare and matter most
        for mask, most in (
            (ends, 9),
            (targets[..., 0], 1.5 if channels < 4 else 5),
            (active_cells(waterfall), 1),
        ):
            places = np.argwhere(mask)
            pieces = len(np.unique(places // (rows, columns) @ (width, 1)))
            expected = min(pieces**0.7 * most**0.5 / 3, most) * min(count / rows, 1) ** 0.5
            for row, column in rng.permutation(places)[: int(expected + rng.random())] if pieces else ():
                top = np.clip(row - rng.integers(rows), 0, max(count - rows, 0))
                left = np.clip(column - rng.integers(columns), 0, width - columns)
                cut = np.arange(top, min(top + rows, count)), np.arange(left, left + columns)
                tile = np.zeros((rows, columns, N_FEATURES + N_TARGETS), np.float16)
                tile[: len(cut[0])] = np.concatenate([waterfall.features(*cut), targets[np.ix_(*cut)]], -1)
                yield name, tile


def shard(seed, n_scenes):
    """The tiles of that many scenes, by shape."""
    rng, tiles = np.random.default_rng(seed), {name: [] for name in SHAPES}
    for _ in range(n_scenes):
        for name, tile in tiles_of(rng):
            tiles[name].append(tile)
    return {name: np.stack(some) for name, some in tiles.items()}
