"""A gradient-free attack on blind receivers: a search over perturbations that have a radio meaning.

A receiver picks peaks: the symbol clock, the carrier, a cyclic prefix. A small perturbation that plants a
higher peak changes all that follows, yet no gradient points to it, and a random direction among thousands
of samples never meets it. Each waveform here is one such fault, with three settings from 0 to 1.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from rfgrn.attacks.budget import L2, Budget, per_example, require_iq, to_complex, to_iq
from rfgrn.attacks.model import batch_size, outputs
from rfgrn.attacks.task import Task, attacking, require_l2
from rfgrn.data.transforms import own_lengths
from rfgrn.errors import check_count
from rfgrn.radio.sync.baseband import TINY, angle, delayed, phasor, power_of

_TRIED_ALONE = 0.4  # the share of the queries that try one waveform each; the others try mixes
_LEAST_BATCH, _MOST_MIXES = 16, 4  # mixes that are tried at once cannot build on each other
_GREED = 2  # a waveform is drawn for a mix in proportion to this power of its gain
_NEW = 0.25  # the share of mixes that take an untried waveform
_FINEST = 1e-4  # the least change of a setting: under one DFT bin of a long frame
_LEAST_WEIGHT = 0.2  # of a waveform in a mix, beside 1 for the best perturbation so far


class _Frames(NamedTuple):
    """Frames, (m, length), and the settings of a waveform for each, (m, 1).

    `iq` is at unit power with its centroid at zero, and `length` leaves out trailing zeros.
    """

    iq: Tensor
    length: Tensor
    place: Tensor
    shape: Tensor
    turn: Tensor

    @property
    def time(self) -> Tensor:
        return torch.arange(self.iq.shape[1], dtype=self.place.dtype, device=self.iq.device)

    @property
    def phase(self) -> Tensor:
        return phasor(2 * torch.pi * self.turn)

    @property
    def rate(self) -> Tensor:
        """From one cycle a frame to half a cycle a sample. High rates, like symbol rates, are likeliest."""
        return 0.5 * (2 / self.length) ** (self.place**2)

    def tone(self, cycles: Tensor) -> Tensor:
        return phasor(2 * torch.pi * (cycles * self.time + self.turn))

    def choice(self, *values: float) -> Tensor:
        return self.shape.new_tensor(values)[(self.shape * len(values)).long()]


def _difference(iq: Tensor) -> Tensor:
    return iq - delayed(iq)


def _advanced(iq: Tensor) -> Tensor:
    return delayed(iq.flip(1)).flip(1)


def _peak(series: Tensor, lowest: float = 0.0) -> Tensor:
    """The tone that fits each series best, among those `lowest` cycles a sample or more from zero."""
    size = 2 * series.shape[1]
    spectrum, cycles = torch.fft.fft(series, size), torch.fft.fftfreq(size, device=series.device)
    best = (power_of(spectrum) * (cycles.abs() >= lowest)).argmax(1, keepdim=True)
    time = torch.arange(series.shape[1], device=series.device)
    return phasor(2 * torch.pi * cycles[best] * time + angle(spectrum.gather(1, best)))


def _tone(frames: _Frames) -> Tensor:
    """A spur, in the band or beside it."""
    return frames.tone((frames.place - 0.5) * frames.choice(0.05, 0.5, 1))


def _amplitude_modulation(frames: _Frames) -> Tensor:
    """A false symbol clock in the envelope."""
    return frames.iq * frames.tone(frames.rate).real


def _phase_modulation(frames: _Frames) -> Tensor:
    """A false clock in the frequency, or a carrier that wanders."""
    return 1j * frames.iq * frames.tone(frames.rate).real


def _transition_clock(frames: _Frames) -> Tensor:
    """The steepest way to a false clock in |x[t] − x[t−1]|²."""
    weighted = _difference(frames.iq) * frames.tone(frames.rate).real
    return weighted - _advanced(weighted)


def _frequency_clock(frames: _Frames) -> Tensor:
    """The steepest way to a false clock in the size of the frequency or of its change, as FSK's is found."""
    frequency = angle(frames.iq * delayed(frames.iq).conj())
    clock, of_change = frames.tone(frames.rate).real, frames.shape < 0.5
    weighted = torch.where(of_change, _difference(frequency), frequency).sign() * clock
    weighted = torch.where(of_change, weighted - _advanced(weighted), weighted)
    return 1j * frames.iq * (weighted - _advanced(weighted))


def _cancelled_clock(frames: _Frames) -> Tensor:
    """Against the strongest line in the speed of the signal's point, which is the true clock."""
    change = _difference(frames.iq)
    clock = _peak(power_of(change), lowest=0.02).real
    weighted = change * clock
    return -torch.lerp(weighted - _advanced(weighted), frames.iq * clock, frames.shape.square() + 0j)


def _power_line(frames: _Frames) -> Tensor:
    """The line of x, x², x⁴ or x⁸, which gives the carrier, made stronger or weaker or planted elsewhere."""
    order, radians, size = frames.choice(1, 2, 4, 4, 8), angle(frames.iq), frames.iq.abs().clamp(max=1.5)
    own = _peak(size.square() * phasor(order * radians)) * frames.phase.real.sign()
    line = torch.where(frames.place < 0.5, own, frames.tone((frames.place - 0.75) / 2))
    return torch.where(order > 1, size, 1) * phasor((1 - order) * radians) * line


def _echo(frames: _Frames) -> Tensor:
    """A second path, or from far enough a false cyclic prefix."""
    delay = (frames.length / 2) ** frames.place**2 * frames.choice(-1, 1)
    samples = (frames.time - delay.round()).long() % frames.length.long()
    return frames.iq.gather(1, samples) * frames.phase


def _nonlinearity(frames: _Frames) -> Tensor:
    """Compression or expansion of the envelope, AM to PM, or levels pulled apart."""
    size = frames.iq.abs()
    gain = torch.cos(math.pi * (size * 8 * frames.place**2 + 2 * frames.shape) + size)
    gain = gain - (gain * size.square()).sum(1, keepdim=True) / frames.length
    return frames.iq / (size + 0.1) * gain * phasor(torch.pi / 2 * (4 * frames.turn).floor())


def _pulses(frames: _Frames) -> Tensor:
    """One impulse or a train of them, in phase with the signal or not."""
    period = frames.length ** frames.choice(1, 1, 0.85, 0.7, 0.5, 0.3)
    on = (frames.time - frames.place * period) % period < 1
    return on * phasor(angle(frames.iq) + torch.pi / 2 * (6 * frames.turn - 2).floor().clamp(min=0))


def _smoothing(frames: _Frames) -> Tensor:
    """More or less of the band's edges, and of the noise beyond them."""
    cycles = torch.fft.fftfreq(frames.iq.shape[1], device=frames.iq.device)
    edges = (cycles.abs() > frames.place / 4) & (cycles * frames.choice(-1, 0, 0, 1) >= 0)
    return torch.fft.ifft(torch.fft.fft(frames.iq) * edges) * frames.phase.real.sign()


def _noise(frames: _Frames) -> Tensor:
    """A sweep that passes so often that it is spread like noise over part of the band."""
    width, period = frames.choice(0.1, 0.3, 1), frames.length**frames.place
    return phasor(torch.pi * width * period * ((frames.time / period + frames.turn) % 1 - 0.5).square())


WAVEFORMS: tuple[Callable[[_Frames], Tensor], ...] = (
    _tone, _amplitude_modulation, _phase_modulation, _transition_clock, _frequency_clock, _cancelled_clock,
    _power_line, _echo, _nonlinearity, _pulses, _smoothing, _noise,
)  # fmt: skip


def structured(
    model: nn.Module,
    x: Tensor,
    y: ArrayLike,
    budget: Budget,
    *,
    queries: int = 200,
    confidence: float = 0.0,
    target: ArrayLike | None = None,
    seed: int = 0,
) -> Tensor:
    """Search tones, false symbol clocks, echoes, nonlinearities, impulses and their mixes, by scores alone.

    The first queries try one waveform each, with random settings. The rest add to the best perturbation
    so far a variation of one that did well, or a new one. The budget must be L2, and `x` IQ frames. Other
    arguments are as in `pgd`.

    Parameters
    ----------
    queries : int
        The most forward passes for a frame. Its search ends once it is fooled.

    Returns
    -------
    Tensor shaped like `x`
        The perturbed inputs.

    Examples
    --------
    >>> model = nn.Sequential(nn.AdaptiveAvgPool1d(1), nn.Flatten())  # the means of I and Q are the scores
    >>> x, y = torch.tensor([[[1.0], [0.8]]]).repeat(1, 1, 64), [0]
    >>> model(structured(model, x, y, Budget.psr(x, -10))).argmax(1)
    tensor([1])
    """
    check_count(1, queries=queries)
    require_l2(budget, "a structured search")
    with attacking(model, x, y, budget, target, seed, confidence) as task:
        require_iq(x, "a structured search")
        search, done = _Search(task, math.ceil(_TRIED_ALONE * queries)), 0
        while done < queries and len(rows := search.best.open_rows()):
            alone = search.gains.shape[1] - done
            # Several queries a frame keep the batches full when few frames are left.
            count = min(
                -(-_LEAST_BATCH // len(rows)), alone if alone > 0 else min(queries - done, _MOST_MIXES)
            )
            for some in rows.split(batch_size(x)):
                search.try_alone(some, done, count) if alone > 0 else search.try_mixes(some, count)
            done += count
        return task.result(search.best.delta)


class _Search:
    """The waveforms that each frame has tried alone, what they gained, and its best perturbation.

    Attributes
    ----------
    settings : Tensor of shape (n, tried, 4)
        The waveform's place in `WAVEFORMS`, as a share of them, and its three settings.
    gains : Tensor of shape (n, tried)
        The rise of the margin over the clean frame's.
    """

    def __init__(self, task: Task, tried: int) -> None:
        self.task, self.best = task, task.best_margin()
        self.clean = self.best.merit.clone()
        self.settings, self.gains = self._uniform(len(task.x), tried, 4), task.x.new_zeros(len(task.x), tried)
        self.settings[:, :, 0] = (torch.arange(tried) % len(WAVEFORMS) + 0.5) / len(WAVEFORMS)

    def try_alone(self, rows: Tensor, first: int, count: int) -> None:
        """The next `count` settings of each frame, with the whole budget."""
        settings = self.settings[rows, first : first + count]
        margins = self._query(rows, self._waveforms(rows.repeat_interleave(count), settings.flatten(0, 1)))
        self.gains[rows, first : first + count] = (margins - self.clean[rows, None]).to(self.gains)

    def try_mixes(self, rows: Tensor, count: int) -> None:
        """A waveform that lowered the margin is turned over, since it then raises it to first order."""
        each = rows.repeat_interleave(count)
        gains = self.gains[each].nan_to_num(0.0, 0.0, 0.0)
        worth = gains.maximum(-gains / 2)
        odds = (worth / (worth.amax(1, keepdim=True) + TINY)) ** _GREED + TINY
        chosen = torch.multinomial(odds, 1, generator=self.task.generator)[:, 0]
        settings, (share, spread, novelty) = self.settings[each, chosen], self._uniform(3, len(each))
        jitter = (self._uniform(len(each), 3) - 0.5) * _FINEST ** spread[:, None]
        settings[:, 1:] = (settings[:, 1:] + jitter).clamp(0, 0.9999)
        settings = torch.where(novelty[:, None] < _NEW, self._uniform(len(each), 4), settings)
        weight = (_LEAST_WEIGHT**share).copysign(gains.gather(1, chosen[:, None])[:, 0])
        waveforms = self._waveforms(each, settings)
        mixed = self.best.delta[each] + per_example(weight, waveforms) * waveforms
        self._query(rows, self.task.budget[each].full_step(mixed))

    def _waveforms(self, rows: Tensor, settings: Tensor) -> Tensor:
        """A perturbation of full radius for each row, of which some may be the same frame."""
        x, time = self.task.x[rows], torch.arange(self.task.x.shape[2], device=rows.device)
        length = own_lengths(x)[:, None].clamp(min=2).to(x.dtype)
        iq = to_complex(L2.steepest(x)) * length.sqrt()
        centroid = phasor(angle((iq * delayed(iq).conj()).sum(1, keepdim=True)) * time)
        frames = _Frames(iq * centroid.conj(), length, *settings[:, 1:].split(1, dim=1))
        kinds, made = (settings[:, 0] * len(WAVEFORMS)).long(), torch.empty_like(iq)
        for kind in kinds.unique().tolist():
            made[kinds == kind] = WAVEFORMS[kind](_Frames(*(field[kinds == kind] for field in frames)))
        return self.task.budget[rows].full_step(to_iq(made * centroid * (time < length)))

    def _query(self, rows: Tensor, delta: Tensor) -> Tensor:
        """The margins, (len(rows), count), of `count` perturbations of each row. The best is kept."""
        task, each = self.task, rows.repeat_interleave(len(delta) // len(rows))
        delta = task.budget[each].project(task.x[each], delta)
        margins = task.goal.margin(outputs(task.scores, task.x[each] + delta), each).view(len(rows), -1)
        highest, which = margins.max(1)
        self.best.record(rows, delta.unflatten(0, margins.shape)[torch.arange(len(rows)), which], highest)
        return margins

    def _uniform(self, *shape: int) -> Tensor:
        x = self.task.x
        return torch.rand(shape, generator=self.task.generator, dtype=x.dtype, device=x.device)
