"""Jobs that evaluate through `fit` and `score`. All seeds, ranks and folds share the features."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oddhum.audio.options import ReadOptions
from oddhum.datasets.discovery import Machine, Split
from oddhum.detectors.registry import Method, Rank, create_trainer
from oddhum.evaluation.results import ClipScores, group_by
from oddhum.features.extractor import FeatureExtractor
from oddhum.features.types import ExtractedWindow
from oddhum.jobs.runner import Job
from oddhum.model.fitting import fit_from_windows
from oddhum.scoring.assessment import assess_recordings
from oddhum.support.errors import InputError


@dataclass(frozen=True, eq=False)
class MachineFeatures:
    """The windows of each of a machine's clips."""

    extractor: FeatureExtractor
    clips: tuple[tuple[ExtractedWindow, ...], ...]


def create_features_job(machine: Machine, options: ReadOptions, method: Method) -> Job:
    if machine.path.is_file():
        raise InputError("an archive contains only spectrograms, so it requires --paper")
    files = machine.files
    arguments = {
        "files": files,
        "training_count": len(machine.train),
        "options": options,
        "computes_log_mel": create_trainer(method).requires_log_mel,
    }
    return Job(extract_machine_features, arguments, files)


def create_scores_job(features: Job, split: Split, method: Method, rank: Rank, seed: int) -> Job:
    arguments = {"features": features, "split": split, "method": method, "rank": rank, "seed": seed}
    return Job(fit_and_score, arguments)


def extract_machine_features(
    files: tuple[Path, ...], training_count: int, options: ReadOptions, computes_log_mel: bool
) -> MachineFeatures:
    """Extract all `files`. The first `training_count` determine the sample rate and the window."""
    extractor = FeatureExtractor.infer_from_sources(
        files[:training_count], options, computes_log_mel=computes_log_mel
    )
    windows = group_by(extractor.extract_sources(files), lambda window: window.file)
    return MachineFeatures(extractor, tuple(tuple(windows[str(file)]) for file in files))


def fit_and_score(
    features: MachineFeatures, split: Split, method: Method, rank: Rank, seed: int
) -> ClipScores:
    """A clip gets the highest score of its windows, and the verdict that `oddhum score` gives."""
    training_windows = (*features.clips[index] for index in split.train)
    model = fit_from_windows(
        training_windows, features.extractor, method=method, rank=rank, seed=seed
    )
    assessments = [
        assess_recordings(model.score_windows(features.clips[index]), model.alarm_rule)
        for index in split.test
    ]
    scores = [[row.score for row in each.rows if row.score is not None] for each in assessments]
    unscored_rows = [row for each in assessments for row in each.rows if row.score is None]
    if not any(scores):
        first = unscored_rows[0]
        raise InputError(f"no test clip can be scored; {first.file}: {first.reason}")
    return ClipScores(
        values=np.array([max(clip_scores, default=np.nan) for clip_scores in scores]),
        verdicts=tuple(assessment.verdict for assessment in assessments),
        rank=model.rank,
        problems=tuple(f"{row.file}: {row.reason}" for row in (*model.left_out, *unscored_rows)),
    )
