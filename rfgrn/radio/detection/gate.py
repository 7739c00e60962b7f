"""Cheap tests that choose the cells of each waterfall that the network sees."""

import numpy as np
from scipy import ndimage

from rfgrn.radio.detection.spectra import TAIL_SHARE, noise_ceiling, opening
from rfgrn.radio.detection.waterfall import CELL, SIZES, SLOWING, WIDEST_CELLS, Waterfall, row_means

_SIGMAS = 4.5
_SETTLED_CELLS, _SETTLED_RATIO = 17, 7.0  # within which the cells of a noise-like burst lie
_SKIRTS, _PEAK = 1.5, 4.0  # widths from the middle of a burst; times the cells around
_THINNING = 8  # one of so many rows is kept where nothing changes


def active_cells(waterfall: Waterfall) -> np.ndarray:
    """The cells that stand over the floor."""
    ratio = waterfall.cells / waterfall.quiet
    return _rises(waterfall, ratio) | _steady(waterfall, ratio)


def _rises(waterfall: Waterfall, ratio: np.ndarray) -> np.ndarray:
    """A CFAR test of each cell, and of each four in a column, against the column's quiet level."""
    looks = TAIL_SHARE * waterfall.looks(CELL, CELL)
    known = len(waterfall.usual) / 2  # the cells that a quartile is worth
    longer = row_means(ratio, 4, partial=True) > noise_ceiling(looks / (1 / 4 + 1 / known), _SIGMAS)
    return (ratio > noise_ceiling(looks / (1 + 1 / known), _SIGMAS)) | np.repeat(longer, 4, 0)[: len(ratio)]


def _steady(waterfall: Waterfall, ratio: np.ndarray) -> np.ndarray:
    """The columns of steady signals. A fast waterfall leaves those without gaps to a long slow one."""
    spectrum = (waterfall.fast or waterfall).spectrum
    contrast = noise_ceiling(TAIL_SHARE * waterfall.looks(len(waterfall.power), 3), _SIGMAS + 2)
    steady = spectrum > opening(spectrum, CELL * WIDEST_CELLS + 1) * max(contrast, 1.05)
    steady = steady.reshape(-1, CELL).any(1)
    if waterfall.fast is None and len(ratio) >= CELL * SLOWING:
        steady |= waterfall.size == SIZES[0]
        steady &= ratio.min(0) < noise_ceiling(TAIL_SHARE * waterfall.looks(CELL, CELL), -_SIGMAS - 1)
    return steady


def changing_rows(waterfall: Waterfall, active: np.ndarray) -> np.ndarray:
    """The rows of cells that are left when the unchanging middle of each long burst is thinned out."""
    rows, columns = np.arange(len(active)), active.any(0)
    if waterfall.fast is not None or len(rows) < 4 * _SETTLED_CELLS:
        return rows
    active, power = active[:, columns], waterfall.cells[:, columns]
    lowest = ndimage.minimum_filter1d(power * active, _SETTLED_CELLS, 0)
    settled = ndimage.maximum_filter1d(power, _SETTLED_CELLS, 0) < _SETTLED_RATIO * lowest
    idle = ~ndimage.maximum_filter1d(active, _SETTLED_CELLS, 0)
    return rows[~((settled | idle).all(1) & settled.any(1)) | (rows % _THINNING == 0)]


def splashed(waterfall: Waterfall, boxes: np.ndarray) -> np.ndarray:
    """The cells that hold only those `boxes` of coarser waterfalls that are too brief and wide for this one.

    A box that lasts longer than a cell may be a mixture of narrow signals. A peak may be one that crosses it.
    """
    first, last, middle, width = waterfall.pixels(boxes)
    brief = (last - first < CELL) & (width > CELL * WIDEST_CELLS)
    mask = np.zeros(waterfall.cells.shape, bool)
    if not brief.any():
        return mask
    reach = _SKIRTS * width
    edges = (
        np.stack([first - 0.5, last + 0.5 + CELL, middle - reach, middle + reach + CELL])[:, brief] // CELL
    )
    for top, bottom, low, high in edges.T.clip(0).astype(int).tolist():
        mask[top:bottom, low:high] = True
    rows = np.flatnonzero(mask.any(1))
    levels = np.log(waterfall.cells[rows] + waterfall.least)
    mask[rows] &= levels < ndimage.uniform_filter1d(levels, WIDEST_CELLS) + np.log(_PEAK)
    return mask
