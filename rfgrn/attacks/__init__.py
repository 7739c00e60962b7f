"""Adversarial examples: any torch module, inputs and a budget give perturbed inputs."""

from rfgrn.attacks.budget import Budget, psr_db
from rfgrn.attacks.gradient import fgsm, noise, perturb, pgd

__all__ = ["Budget", "fgsm", "noise", "perturb", "pgd", "psr_db"]
