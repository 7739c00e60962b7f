import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from rfgrn.sweep.statistics import auroc, auroc_difference


def test_auroc_is_the_mann_whitney_statistic_with_ties():
    known, unknown = np.random.default_rng(0).integers([[2], [0]], 8, (2, 90))
    assert auroc(known, unknown[:50]).value == pytest.approx(mannwhitneyu(known, unknown[:50])[0] / 4500)


def test_paired_auroc_intervals_cover_no_difference_95_times_in_100():
    rng, covered = np.random.default_rng(0), []
    for _ in range(1000):
        shared = rng.normal([[1], [0]], size=(2, 100))
        lead = auroc_difference(*(shared + 0.5 * rng.normal(size=(2, 2, 100))))
        covered.append(lead.low <= 0 <= lead.high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.02)
