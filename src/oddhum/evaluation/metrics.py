"""Detection metrics, and the official score of DCASE task 2 under each year's rules."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, harmonic_mean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from oddhum.datasets.filenames import DOMAINS, RulesYear, Section
from oddhum.support.types import BoolArray, FloatArray

MAX_FALSE_POSITIVE_RATE = 0.1
DCASE_METRICS = (
    "auc",
    "pauc",
    *(f"{name}_{d}" for name in ("auc", "pauc", "precision", "recall", "f1") for d in DOMAINS),
)
# The official score is the harmonic mean of these. 2020 ranked teams per machine, and has none.
_OFFICIAL_SCORE_TERMS = frozendict(
    {
        2020: (),
        2021: ("auc_source", "auc_target", "pauc_source", "pauc_target"),
        2022: ("auc_source", "auc_target", "pauc"),
    }
)


@dataclass(frozen=True, eq=False)
class LabeledScores:
    """The labels, scores and optional decisions of test clips, each of shape (clip_count,)."""

    faulty: BoolArray
    domains: NDArray[np.str_]
    scores: FloatArray
    flagged: BoolArray | None = None

    def compute_auc(self, mask: BoolArray | slice = slice(None), *, partial: bool = False) -> float:
        """Return the ROC AUC of the clips in `mask`, or the standardized pAUC if `partial`."""
        max_fpr = MAX_FALSE_POSITIVE_RATE if partial else None
        return float(roc_auc_score(self.faulty[mask], self.scores[mask], max_fpr=max_fpr))

    def compute_metrics(self, rules_year: RulesYear) -> dict[str, float]:
        """Return the `DCASE_METRICS` that are defined. `auc` and `pauc` pool the domains."""
        metrics = {"auc": self.compute_auc(), "pauc": self.compute_auc(partial=True)}
        for domain in DOMAINS:
            in_domain = self.domains == domain
            if rules_year == 2022 and (in_domain & ~self.faulty).any():
                metrics[f"auc_{domain}"] = self.compute_auc(in_domain | self.faulty)
            if set(self.faulty[in_domain]) != {False, True}:
                continue
            if rules_year == 2021:
                metrics[f"auc_{domain}"] = self.compute_auc(in_domain)
            metrics[f"pauc_{domain}"] = self.compute_auc(in_domain, partial=True)
            if self.flagged is not None:
                flagged_count = int(self.flagged[in_domain].sum())
                faulty_count = int(self.faulty[in_domain].sum())
                true_positive_count = int((self.flagged & self.faulty & in_domain).sum())
                metrics[f"precision_{domain}"] = true_positive_count / max(flagged_count, 1)
                metrics[f"recall_{domain}"] = true_positive_count / faulty_count
                metrics[f"f1_{domain}"] = 2 * true_positive_count / (flagged_count + faulty_count)
        return metrics


def average_metrics(
    rows: Sequence[Mapping[str, float]], *, harmonic: bool = False
) -> dict[str, float]:
    """Return the mean of each metric that every row has."""
    common_names = [name for name in rows[0] if all(name in row for row in rows)]
    compute_mean = harmonic_mean if harmonic else fmean
    return {name: float(compute_mean([row[name] for row in rows])) for name in common_names}


def compute_official_score(sections: Iterable[tuple[Section, Mapping[str, float]]]) -> float | None:
    """Return None if the rules define no score, differ between sections, or lack a term."""
    terms, rules_years = [], set()
    for section, metrics in sections:
        terms += [metrics.get(name) for name in _OFFICIAL_SCORE_TERMS[section.rules_year]]
        rules_years.add(section.rules_year)
    defined_terms = [term for term in terms if term is not None]
    if len(rules_years) != 1 or not terms or defined_terms != terms:
        return None
    return float(harmonic_mean(defined_terms))


def build_scoreboard(sections: Mapping[Section, LabeledScores]) -> list[dict[str, Any]]:
    """Return a row per section, then means per machine type and overall, and the official score."""
    metrics = {
        section: scores.compute_metrics(section.rules_year) for section, scores in sections.items()
    }

    def build_mean_rows(machine_type: str, group: list[Section]) -> list[dict[str, Any]]:
        rows = [metrics[section] for section in group]
        means = {"arithmetic mean": average_metrics(rows)}
        if any(section.rules_year > 2020 for section in group):
            means["harmonic mean"] = average_metrics(rows, harmonic=True)
        return [{"machine": machine_type, "section": name, **row} for name, row in means.items()]

    scoreboard: list[dict[str, Any]] = []
    machine_types = sorted({section.machine_type for section in metrics})
    for machine_type in machine_types:
        group = [section for section in metrics if section.machine_type == machine_type]
        scoreboard += [{"machine": machine_type, "section": s.name, **metrics[s]} for s in group]
        if len(group) > 1 and len(machine_types) > 1:
            scoreboard += build_mean_rows(machine_type, group)
    scoreboard += build_mean_rows("all", list(metrics))
    if (score := compute_official_score(metrics.items())) is not None:
        scoreboard.append({"machine": "all", "section": "official score", "score": score})
    return scoreboard
