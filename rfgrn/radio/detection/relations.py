"""What one signal is to a stronger one, as far as their boxes alone can tell."""

from dataclasses import dataclass
from enum import Enum

from rfgrn.radio.detection.bands import wrap
from rfgrn.radio.detection.measurement import Signal
from rfgrn.radio.detection.patches import PACKET

FAINT = 10**-1.2  # of a signal's power or energy
_SPURIOUS = 10**-3.5  # of its power: a cheap transmitter's spurious emissions


class Kin(Enum):
    STRANGER = "another transmitter"
    PART = "to be joined"
    GHOST = "to be dropped"


@dataclass(frozen=True)
class Pair:
    """A signal `other`, beside a `main` one with more energy.

    Attributes
    ----------
    peers : list of Signal
        All that start and stop about when `other` does.
    covered : bool
        Whether stronger signals are on for most of the time that `other` is.
    length : int
        Of the capture.
    """

    main: Signal
    other: Signal
    peers: list[Signal]
    covered: bool
    length: int

    @property
    def shared(self) -> int:
        """The samples for which both are on; negative for a gap."""
        return min(self.main.stop, self.other.stop) - max(self.main.start, self.other.start)

    @property
    def during(self) -> bool:
        return self.shared > 0.6 * self.other.duration

    @property
    def ratio(self) -> float:
        return self.other.power / self.main.power

    @property
    def slight(self) -> bool:
        return self.other.energy < FAINT * self.main.energy

    @property
    def narrower(self) -> float:
        return min(self.main.band.width, self.other.band.width)

    @property
    def gap(self) -> float:
        return self.main.band.gap(self.other.band)

    @property
    def skirt_gap(self) -> float:
        return self.main.search.gap(self.other.search)

    @property
    def adjoins(self) -> bool:
        return self.skirt_gap < 1.5 * self.narrower

    @property
    def spoken(self) -> bool:
        """Whether they could be two ranges of one voice."""
        return not (self.main.packet or self.other.packet) and self.other.in_lines < 0.5

    @property
    def main_is_burst(self) -> bool:
        return self.main.duration < 0.98 * self.length


def judge_by_boxes(pair: Pair) -> Kin | None:
    """The first rule that applies, or None if only the samples can tell."""
    if _is_overlay(pair):
        return Kin.STRANGER
    if _is_click(pair):
        return Kin.GHOST
    if pair.during and _is_excursion(pair):
        return Kin.PART
    if pair.covered and pair.slight and not pair.main.bare and _is_splatter(pair):
        return Kin.GHOST
    if pair.gap < -pair.narrower / 2:
        return _in_one_band(pair)
    if not pair.during:
        return None if pair.covered and pair.shared > 0 else Kin.STRANGER
    if _is_scrap(pair):
        return Kin.GHOST if pair.slight else Kin.PART
    if _is_other_half(pair):
        return Kin.PART
    if combs(pair):
        return None
    if _has_twin(pair):
        return Kin.PART if pair.main.bare or pair.adjoins else Kin.GHOST
    if pair.ratio < _SPURIOUS and pair.main_is_burst and pair.other.duration > pair.main.duration / 4:
        return Kin.GHOST
    return None


def _is_overlay(pair: Pair) -> bool:
    """A burst that was found on top of a steady signal, in either order. Wider pulses may be its keying."""
    burst, steady = sorted((pair.main, pair.other), key=lambda signal: signal.duration)
    foreign = burst.packet or burst.band.width < steady.band.width / 2
    return bool(steady.calm) and foreign and burst.duration < 0.75 * steady.duration and pair.gap < 0


def _is_click(pair: Pair) -> bool:
    """The splash of one edge."""
    main, other = pair.main, pair.other
    brief = other.duration * max(other.band.width, other.search.width / 2) < PACKET
    brief &= other.duration < main.duration / 2
    elsewhere = other.band.width > 2 * main.band.width or pair.gap > 0
    return brief and elsewhere and pair.slight and pair.ratio < 0.5 and pair.shared > -other.duration


def _is_excursion(pair: Pair) -> bool:
    """Where the loud syllables of AM or FM reach."""
    main, other = pair.main, pair.other
    fitful = not other.packet or (other.cycles < 4 * PACKET and other.duration < 0.95 * main.duration)
    near = pair.skirt_gap < min(main.search.width, other.search.width) / 2
    lesser = pair.ratio < 0.5 and other.band.width < 2 * main.search.width
    return main.peaked and main.duty > 0.8 and fitful and near and lesser


def _is_splatter(pair: Pair) -> bool:
    """The faint top of a voice, a side lobe that is lost in noise, the clicks of pulses, or a ragged haze."""
    main, other = pair.main, pair.other
    snr_db = other.box().snr_db
    if not main.packet and other.duration < main.duration / 4 and snr_db < 12:
        return pair.skirt_gap < 2 * max(main.search.width, other.band.width)
    if pair.skirt_gap <= 0 and pair.ratio < 0.01 and (snr_db < 8 or other.duty < main.duty / 4 < 0.2):
        return True
    wide = other.band.width > 4 * max(main.band.width, main.search.width / 2)
    return pair.skirt_gap < 2 * main.search.width and wide and not (main.packet and other.packet)


def _in_one_band(pair: Pair) -> Kin:
    main, other = pair.main, pair.other
    widening = other.band.width / main.band.width
    if not pair.during and not (pair.covered and pair.shared > 0):
        # One follows the other: a carrier keyed up early, or more of a message.
        if main.packet and pair.ratio < _SPURIOUS:  # what leaks while the amplifier is off
            return Kin.GHOST
        alike = 0.6 < pair.ratio * main.duty / other.duty < 1.6
        ragged = not (main.packet or other.packet) and widening < 4 and pair.ratio > 0.005
        return Kin.PART if alike or ragged else Kin.STRANGER
    if other.packet and not main.packet and pair.ratio > 2 and not pair.slight:
        return Kin.STRANGER
    crosses = (widening > 4 and pair.ratio > FAINT) or (widening < 0.25 and pair.ratio > 4 * widening)
    if crosses and other.packet and not (main.bare or other.bare):
        return Kin.STRANGER
    is_sideband = main.bare and pair.during and other.band.width < 4 * main.search.width
    return Kin.GHOST if pair.slight and not is_sideband else Kin.PART


def _is_scrap(pair: Pair) -> bool:
    """Too little to name or to test, on the skirt of `main`."""
    main, other = pair.main, pair.other
    small = other.cycles < (2 if main.packet else 3) * PACKET
    small |= pair.spoken and other.duration < 0.4 * main.duration
    near = pair.skirt_gap <= 0 or (pair.skirt_gap < main.band.width and not main.packet and not other.bare)
    return small and near


def _is_other_half(pair: Pair) -> bool:
    """Both are seen to start and stop together, with only a notch or a lobe's valley between them."""
    main, other = pair.main, pair.other
    slack = 24 / pair.narrower + main.duration / 100
    together = pair.main_is_burst and abs(main.start - other.start) + abs(main.stop - other.stop) < slack
    return together and (
        pair.gap < 0.15 * pair.narrower or (pair.skirt_gap <= 0 and 0.03 < pair.ratio < 0.25)
    )


def combs(pair: Pair) -> list[list[float]]:
    """The frequencies of the two lines and each third that is evenly spaced with them, as under FM by a tone.

    If those three are all, the outer two must be equal, as sidebands are.
    """
    main, other = pair.main, pair.other
    if not (main.bare and other.bare):
        return []
    step = wrap(other.band.centre - main.band.centre)
    lines = [peer for peer in pair.peers if peer.bare and peer.power > 0.003 * main.power]
    return [
        [line.band.centre for line in three]
        for peer in lines
        for steps, three in ((-1, (peer, main, other)), (0.5, (main, peer, other)), (2, (main, other, peer)))
        if abs(wrap(peer.band.centre - main.band.centre - steps * step)) < other.band.width / 4
        and (len(lines) > 3 or 0.75 < three[0].power / three[2].power < 1.33)
    ]


def _has_twin(pair: Pair) -> bool:
    """A like signal mirrors `other` about a carrier, as sidebands do."""
    main, other = pair.main, pair.other
    mirror = 2 * main.band.centre - other.band.centre
    return (pair.ratio < 0.3 and (main.in_lines > 0.5 or other.bare)) and any(
        twin is not other
        and abs(wrap(twin.band.centre - mirror)) < other.band.width / 4
        and other.power / 2 < twin.power < other.power * 2
        and other.band.width / 2 < twin.band.width < other.band.width * 2
        for twin in pair.peers
    )
