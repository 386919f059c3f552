"""Confidence intervals of the AUC, and rank selection with and without selection bias."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from oddhum.evaluation.results import Result, group_by
from oddhum.support.types import BoolArray, FloatArray

_Z_95 = 1.959964
_RANDOM_SPLIT_COUNT = 500
_MIN_DELONG_CLIP_COUNT = 10


def compute_auc_interval(auc: float, healthy_count: int, faulty_count: int) -> tuple[float, float]:
    """Return the 95% confidence interval of `auc`, for the sampling of the test clips.

    This is Newcombe's score interval (Statistics in Medicine 25, 2006, method 5). Unlike a
    bootstrap interval, it does not degenerate to a point when a small sample gives an AUC of 1.
    """
    candidates = np.append(np.arange(10_001) / 10_000, auc)
    shape = (1 - candidates) / (2 - candidates) + candidates / (1 + candidates)
    inflation = 1 + ((healthy_count + faulty_count) / 2 - 1) * shape
    variance = candidates * (1 - candidates) * inflation / (healthy_count * faulty_count)
    accepted = candidates[(candidates - auc) ** 2 <= _Z_95**2 * variance]
    return float(accepted.min()), float(accepted.max())


def compute_auc_difference_margin(result: Result, reference: Result) -> float | None:
    """Return the 95% margin of error of the difference of two AUCs on the same test clips.

    This is DeLong's paired estimate (Biometrics 44, 1988). It is None for too few clips.
    """
    differences = _compute_concordance(result) - _compute_concordance(reference)
    if min(differences.shape) < _MIN_DELONG_CLIP_COUNT:
        return None
    components = differences.mean(axis=0), differences.mean(axis=1)
    return _Z_95 * float(sum(each.var(ddof=1) / len(each) for each in components) ** 0.5)


def select_best_on_test(results: Sequence[Result]) -> Result:
    """Select the fixed rank with the highest test AUC, as the paper does. That AUC is biased."""
    fixed_rank_results = [result for result in results if result.has_fixed_rank]
    return max(fixed_rank_results or results, key=lambda result: result.auc)


def estimate_validated_auc(results: Sequence[Result]) -> float | None:
    """Select a fixed rank on half of the test clips, and measure it on the other half.

    Returns:
        The mean AUC over random splits, or None for fewer than two ranks or two clips per class.
    """
    concordance = np.array([_compute_concordance(r) for r in results if r.has_fixed_rank])
    if len(concordance) < 2 or min(concordance.shape[1:]) < 2:
        return None
    rng = np.random.default_rng(0)
    faulty_masks, healthy_masks = (
        rng.permuted(np.tile(np.arange(count) % 2 == 0, (_RANDOM_SPLIT_COUNT, 1)), axis=1)
        for count in concordance.shape[1:]
    )

    def count_concordant_pairs(rows: BoolArray, columns: BoolArray) -> FloatArray:
        """Return shape (rank_count, split_count), for the clips that each split's masks select."""
        return np.asarray(((rows @ concordance) * columns).sum(axis=2))

    # Each half serves for both selection and measurement, so each split measures every pair once.
    total = 0.0
    for rows, columns in product((faulty_masks, ~faulty_masks), (healthy_masks, ~healthy_masks)):
        selected = count_concordant_pairs(rows, columns).argmax(axis=0)
        held_out = count_concordant_pairs(~rows, ~columns)[selected, range(len(selected))]
        total += float(held_out.mean())
    return float(total / concordance[0].size)


def _compute_concordance(result: Result) -> FloatArray:
    """Return the fraction of seeds that rank each (faulty, healthy) pair correctly.

    Its mean is the AUC. All folds test the same faulty clips, so they are joined by columns.
    """
    blocks = []
    for runs in group_by(result.runs, lambda run: run.fold).values():
        scores = np.array([run.labeled_scores.scores for run in runs])
        faulty = runs[0].labeled_scores.faulty
        blocks.append(np.sign(scores[:, faulty, None] - scores[:, None, ~faulty]).mean(axis=0))
    return np.asarray((np.hstack(blocks) + 1) / 2)
