"""The records of an experiment: test scores per run, and metrics per machine and method."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from oddhum.datasets.discovery import DatasetClip, Machine
from oddhum.detectors.registry import METHODS, Method, Rank
from oddhum.evaluation.metrics import LabeledScores, average_metrics
from oddhum.scoring.results import Verdict
from oddhum.support.types import BoolArray, FloatArray

type RequestedRank = Rank | Literal["elbow"]
"""The paper's protocol also reports the rank at the elbow of the error curve."""

# The fractions of faulty and of healthy clips that are flagged, then that are `anomaly`.
THRESHOLD_METRICS = ("recall", "false_alarm_rate", "anomaly_recall", "anomaly_false_alarm_rate")


@dataclass(frozen=True, eq=False)
class ClipScores:
    """The output of one fitted detector on the test clips.

    Attributes:
        values: Shape (clip_count,), NaN for a clip that has no score.
        verdicts: One per clip, or None under the paper's protocol, which has no threshold.
        rank: The rank that was used.
        problems: A message for each training or test window that was rejected.
    """

    values: FloatArray
    verdicts: tuple[Verdict, ...] | None = None
    rank: int | None = None
    problems: tuple[str, ...] = ()

    @property
    def flagged(self) -> BoolArray | None:
        return None if self.verdicts is None else np.array([v.is_flagged for v in self.verdicts])

    @property
    def imputed_values(self) -> FloatArray:
        """`values`, where an unscored clip ranks highest if it would be flagged, else lowest."""
        flagged = True if self.flagged is None else self.flagged
        extremes = np.where(flagged, np.nanmax(self.values) + 1, np.nanmin(self.values) - 1)
        return np.where(np.isnan(self.values), extremes, self.values)


@dataclass(frozen=True, eq=False)
class Run:
    """One fit, and its test on `clips`."""

    seed: int
    fold: int
    clips: tuple[DatasetClip, ...]
    scores: ClipScores

    @cached_property
    def labeled_scores(self) -> LabeledScores:
        faulty = np.array([clip.faulty for clip in self.clips], bool)
        domains = np.array([clip.domain for clip in self.clips])
        return LabeledScores(faulty, domains, self.scores.imputed_values, self.scores.flagged)

    def compute_threshold_metrics(self) -> dict[str, float]:
        """Return the `THRESHOLD_METRICS`, or nothing if there are no verdicts."""
        verdicts, flagged = self.scores.verdicts, self.scores.flagged
        if verdicts is None or flagged is None:
            return {}
        faulty, is_anomaly = self.labeled_scores.faulty, np.array(verdicts) == Verdict.ANOMALY
        subsets = flagged[faulty], flagged[~faulty], is_anomaly[faulty], is_anomaly[~faulty]
        return {name: float(s.mean()) for name, s in zip(THRESHOLD_METRICS, subsets, strict=True)}


@dataclass(frozen=True, eq=False)
class Result:
    """All seeds and folds of one method on one machine. `rank` is the requested rank."""

    machine: Machine
    method: Method
    rank: RequestedRank
    runs: tuple[Run, ...]

    @property
    def label(self) -> str:
        return format_variant_label(self.method, self.rank)

    @property
    def has_fixed_rank(self) -> bool:
        """Whether the rank was given, as opposed to selected from the training set."""
        return not isinstance(self.rank, str)

    @property
    def used_ranks(self) -> list[int]:
        return sorted({run.scores.rank for run in self.runs if run.scores.rank})

    @cached_property
    def metrics_by_seed(self) -> dict[int, dict[str, float]]:
        """Each seed's metrics, averaged over the folds. They are empty without labels."""
        runs_by_seed = group_by(self.runs, lambda run: run.seed)
        if not self.machine.is_labeled:
            return {seed: {} for seed in runs_by_seed}
        rules_year = self.machine.section.rules_year if self.machine.section else 2020

        def compute_run_metrics(run: Run) -> dict[str, float]:
            return run.labeled_scores.compute_metrics(rules_year) | run.compute_threshold_metrics()

        return {
            seed: average_metrics([compute_run_metrics(run) for run in runs])
            for seed, runs in runs_by_seed.items()
        }

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The metrics by name, averaged over seeds and folds."""
        return average_metrics(list(self.metrics_by_seed.values()))

    @property
    def auc(self) -> float:
        return self.metrics["auc"]

    def count_test_clips(self) -> tuple[int, int]:
        """Return the numbers of distinct healthy and faulty test clips."""
        clips = {*run.clips for run in self.runs}
        faulty_count = sum(bool(clip.faulty) for clip in clips)
        return len(clips) - faulty_count, faulty_count


def group_by[T, K: Hashable](items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Group unsorted `items` by `key`, in order of first occurrence."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def format_variant_label(method: Method, rank: RequestedRank) -> str:
    """Return the name of a method and rank in tables and figures."""
    return METHODS[method].display_name + (f", K = {rank}" if rank else "")
