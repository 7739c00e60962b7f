"""What a sweep measures."""

from dataclasses import dataclass

from rfgrn.errors import InputError

CLEAN, NOISE, WORST = "none", "noise", "worst-case"
ATTACKS = {
    NOISE: "random noise",
    "fgsm-surrogate": "FGSM from a LeNet",
    "fgsm": "white-box FGSM",
    "universal": "universal waveform",
    "gradient-free": "gradient-free",
    "feature-match": "feature matching",
    "carlini-wagner": "Carlini-Wagner",
    "pgd": "PGD",
}
_MAX_BUDGETS = 32


@dataclass(frozen=True)
class Settings:
    """The attacks and budgets of a sweep.

    Attributes
    ----------
    attacks : tuple of str
        Keys of `ATTACKS`. Noise of equal power always runs beside them.
    psr_db : tuple of float
        Budgets, as perturbation power over received power (signal plus noise).
    eps : float
        The paper's budget for FGSM: the step in each value, with the data's range scaled to [0, 1].
    in_band : bool
        Hold the PSR-budgeted perturbations to the band that each frame's signal occupies.
    attack_frames : int
        The size of the stratified sample that iterated attacks run on; 0 for all test frames.
    certify_frames : int
        Frames to certify by randomised smoothing; 0 for none.
    smoothing_db : float
        The power of the smoothing noise over the frame's.
    """

    attacks: tuple[str, ...] = tuple(ATTACKS)
    psr_db: tuple[float, ...] = (-30.0, -25.0, -20.0, -15.0, -10.0)
    eps: float = 0.03
    in_band: bool = False
    attack_frames: int = 2200
    certify_frames: int = 220
    smoothing_db: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        if strangers := set(self.attacks) - set(ATTACKS):
            raise InputError(f"{min(strangers)!r} is not an attack; choose from {', '.join(ATTACKS)}")
        if not 0 < len(self.psr_db) <= _MAX_BUDGETS or not all(-100 <= psr <= 20 for psr in self.psr_db):
            raise InputError(f"PSR is {self.psr_db}; give 1 to {_MAX_BUDGETS} values from -100 to 20 dB")
        if not 0 < self.eps <= 1:
            raise InputError(f"eps is {self.eps}; give a share of the data's range, such as 0.03")
        if not -60 <= self.smoothing_db <= 30:
            raise InputError(f"the smoothing noise is {self.smoothing_db} dB; give -60 to 30")
        if min(self.attack_frames, self.certify_frames, self.seed) < 0:
            raise InputError("a frame count or the seed is negative; give whole numbers from 0 up")
        object.__setattr__(self, "psr_db", tuple(sorted({float(psr) for psr in self.psr_db})))
        object.__setattr__(self, "attacks", tuple(a for a in ATTACKS if a == NOISE or a in self.attacks))

    @property
    def headline_psr_db(self) -> float:
        """The budget that summaries quote: the nearest to -20 dB."""
        return min(self.psr_db, key=lambda psr: abs(psr + 20))


DEFAULTS = Settings()
# A frame of a tuned signal costs about a hundred times as much as one of RadioML's.
FOR_CAPTURES = Settings(("fgsm", "pgd"), (-30.0, -20.0, -10.0), attack_frames=24, certify_frames=0)
