"""The model's hyperparameters, shared by both fitters."""

from dataclasses import dataclass, fields

import numpy as np

from rfgrn.errors import InputError


@dataclass(frozen=True)
class Prior:
    """Hyperparameters of Chen et al. (2010), for centred data of unit mean variance.

    Gamma priors are (shape, rate). They are proper, unlike the paper's 1e-6, under which an
    empty component or an unused factor can never come back.
    """

    factor_a: float = 1.0  # a, b: the beta process that switches factors on
    factor_b: float = 1.0
    concentration: tuple[float, float] = (1.0, 1.0)  # c, d: η
    scale_precision: tuple[float, float] = (1.0, 1.0)  # e, f: τ
    noise_precision: tuple[float, float] = (1e-3, 1e-6)  # g, h: α
    mean_precision: float = 1.0  # τ0
    min_noise_variance: float = 1e-6  # floor on 1/α

    def __post_init__(self) -> None:
        for field in fields(self):
            value = np.asarray(getattr(self, field.name))
            is_like_default = value.shape == np.shape(field.default) and value.dtype.kind in "iuf"  # type: ignore[arg-type]
            if not (is_like_default and np.all((value > 0) & (value < np.inf))):
                raise InputError(
                    f"{field.name} is {value}; give positive, finite numbers, as in {field.default}"
                )
