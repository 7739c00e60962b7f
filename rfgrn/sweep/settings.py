"""What a sweep measures."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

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
    eps : float or tuple of float
        A step in each value, with the data's range scaled to [0, 1]. For frames it is one number, the
        paper's budget for FGSM: by default 0.03. For images it is the budgets: by default 1/255 to 16/255.
    in_band : bool
        Hold the PSR-budgeted perturbations to the band that each frame's signal occupies.
    attack_frames : int
        The size of the stratified sample that iterated attacks run on; 0 for all test frames.
    certify_frames : int
        Frames to certify by randomised smoothing; 0 for none.
    smoothing_db : float
        The power of the smoothing noise over the frame's.
    seed : int
        Fixes the samples of frames, and every attack's random choices.

    Examples
    --------
    >>> settings = Settings(attacks=("pgd", "fgsm"), psr_db=(-10, -20))
    >>> settings.attacks, settings.psr_db
    (('noise', 'fgsm', 'pgd'), (-20.0, -10.0))
    """

    attacks: tuple[str, ...] = tuple(ATTACKS)
    psr_db: tuple[float, ...] = (-30.0, -25.0, -20.0, -15.0, -10.0)
    eps: Any = ()
    in_band: bool = False
    attack_frames: int = 2200
    certify_frames: int = 220
    smoothing_db: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        if unknown := set(self.attacks) - set(ATTACKS):
            raise InputError(f"{min(unknown)!r} is not an attack; choose from {', '.join(ATTACKS)}")
        if not 0 < len(self.psr_db) <= _MAX_BUDGETS or not all(-100 <= psr <= 20 for psr in self.psr_db):
            raise InputError(f"PSR is {self.psr_db}; give 1 to {_MAX_BUDGETS} values from -100 to 20 dB")
        eps = self.eps if isinstance(self.eps, Iterable) else [self.eps]
        object.__setattr__(self, "eps", tuple(sorted(set(map(float, eps)))))
        if len(self.eps) > _MAX_BUDGETS or not all(0 < step <= 1 for step in self.eps):
            raise InputError(
                f"eps is {self.eps}; give up to {_MAX_BUDGETS} shares of the range, such as 0.03 or 8/255"
            )
        if not -60 <= self.smoothing_db <= 30:
            raise InputError(f"the smoothing noise is {self.smoothing_db} dB; give -60 to 30")
        if min(self.attack_frames, self.certify_frames, self.seed) < 0:
            raise InputError("a frame count or the seed is negative; give whole numbers from 0 up")
        object.__setattr__(self, "psr_db", tuple(sorted({float(psr) for psr in self.psr_db})))
        object.__setattr__(self, "attacks", tuple(a for a in ATTACKS if a == NOISE or a in self.attacks))


DEFAULTS = Settings()
# A frame of a tuned signal costs about a hundred times as much as one of RadioML's.
FOR_CAPTURES = Settings(("fgsm", "pgd"), (-30.0, -20.0, -10.0), attack_frames=24, certify_frames=0)
FOR_IMAGES = Settings(
    ("fgsm-surrogate", "fgsm", "gradient-free", "feature-match", "pgd"), attack_frames=500, certify_frames=0
)


def suited(settings: Settings, kind: str) -> Settings:
    """`settings` as they apply to "frames" or "images", or an error if they ask for what cannot."""
    return {"frames": _for_frames, "images": _for_images}[kind](settings)


def _for_frames(settings: Settings) -> Settings:
    if len(settings.eps) > 1:
        raise InputError("eps has several values, but frames take one; give their budgets as PSRs")
    return replace(settings, eps=settings.eps or 0.03)


def _for_images(settings: Settings) -> Settings:
    """What was left at the frames' default takes the images'."""
    defaults = {name: getattr(FOR_IMAGES, name) for name in ("attacks", "certify_frames")}
    settings = replace(
        settings, **{k: v for k, v in defaults.items() if getattr(settings, k) == getattr(DEFAULTS, k)}
    )
    if settings.psr_db != DEFAULTS.psr_db or settings.in_band or settings.certify_frames:
        raise InputError(
            "PSRs, bands and certificates are for frames; for images give eps, such as 4/255,8/255"
        )
    if unknown := set(settings.attacks) - set(FOR_IMAGES.attacks):
        raise InputError(
            f"{min(unknown)!r} is for frames; for images, choose from {', '.join(FOR_IMAGES.attacks)}"
        )
    return replace(settings, eps=settings.eps or [2**power / 255 for power in range(5)])
