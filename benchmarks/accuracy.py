"""Prints the tables of docs/accuracy.md. Every figure comes from `oddhum.fit` and `Model.score`.

python benchmarks/accuracy.py [SECTION...] [--bearing DIR] [--femto DIR]
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import harmonic_mean
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from harness import DATA, PEERS, run_script
from machines import (
    DCASE,
    MACHINES,
    SMALL_MACHINES,
    Split,
    create_given_split,
    iterate_bearing_splits,
    iterate_folds,
    iterate_run_splits,
    list_files,
)
from sklearn.metrics import roc_auc_score

import oddhum
from oddhum.detectors.registry import PAPER_METHODS
from oddhum.scoring.assessment import assess_recordings


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
    print()


@cache
def fit_cached(train: tuple[Path, ...], method: str) -> oddhum.Model:
    return oddhum.fit(
        train, method=method, rank=3 if method == "nncp" and len(train) < 25 else None
    )


def fit_split(split: Split, method: str = "signature") -> oddhum.Model:
    return fit_cached(tuple(split.train), method)


def score_files(model: oddhum.Model, files: Sequence[Path]) -> list[oddhum.Row]:
    return [row for row in model.score(files) if row.start == 0] if files else []


def get_scores(rows: Sequence[oddhum.Row]) -> np.ndarray:
    """An unscored clip raises an alarm in service, so it ranks highest."""
    return np.array([1e9 if row.score is None else row.score for row in rows])


def compute_auc(model: oddhum.Model, split: Split) -> float:
    return roc_auc_score(split.is_faulty, get_scores(score_files(model, split.test)))


def format_verdicts(rows: Sequence[oddhum.Row]) -> str:
    counts = Counter(row.verdict for row in rows)
    fractions = (counts[name] / max(len(rows), 1) for name in ("healthy", "unfamiliar", "anomaly"))
    return " / ".join(f"{100 * fraction:.0f}" for fraction in fractions) if rows else ""


def measure_complete_set(arguments: argparse.Namespace) -> None:
    table, parts = [], []
    for split in iterate_bearing_splits(arguments.bearing):
        scores, faulty = get_scores(score_files(fit_split(split), split.test)), split.is_faulty
        is_target = np.array(["target" in path.name for path in split.test])
        masks = faulty | ~is_target, faulty | is_target
        measures = [roc_auc_score(faulty[mask], scores[mask]) for mask in masks]
        measures.append(roc_auc_score(faulty, scores, max_fpr=0.1))
        table.append([split.name, roc_auc_score(faulty, scores), *measures])
        parts += measures
    print_table(["section", "AUC", "source AUC", "target AUC", "pAUC"], table)
    print(f"Official score: {harmonic_mean(parts):.3f}\n")


def measure_unseen_runs(arguments: argparse.Namespace) -> None:
    splits = list(iterate_run_splits())
    if arguments.bearing:
        bearing_splits = iterate_bearing_splits(arguments.bearing)
        splits += [replace(split, name="bearing, another take") for split in bearing_splits]
    healthy, faulty = defaultdict(list), defaultdict(list)
    for split in splits:
        healthy[split.name] += score_files(fit_split(split), split.healthy)
        faulty[split.name] += score_files(fit_split(split), split.faulty)
    print_table(
        ["set", "healthy clips", "their verdicts (%)", "faulty clips' verdicts (%)"],
        ([k, len(v), format_verdicts(v), format_verdicts(faulty[k])] for k, v in healthy.items()),
    )


def measure_dcase_splits(_: argparse.Namespace) -> None:
    splits = [create_given_split(name, list(DATA.glob(pattern))) for name, pattern in DCASE.items()]
    aucs = [compute_auc(fit_split(split), split) for split in splits]
    print_table([*DCASE, "mean"], [[*aucs, np.mean(aucs)]])


def measure_methods(arguments: argparse.Namespace) -> None:
    splits = [*iterate_folds(name) for name in MACHINES | SMALL_MACHINES]
    methods = ["signature", *PAPER_METHODS] if arguments.peers else ["signature"]
    aucs = defaultdict(list)
    for split in splits:
        for method in methods:
            aucs[split.name, method].append(compute_auc(fit_split(split, method), split))
    if arguments.peers:
        methods.append("pyod")
        for split, scores in zip(splits, score_with_pyod(splits), strict=True):
            aucs[split.name, "pyod"].append(roc_auc_score(split.is_faulty, scores))
    means = {
        name: [np.mean(aucs[name, method]) for method in methods]
        for name in MACHINES | SMALL_MACHINES
    }
    means["**mean**"] = np.mean(list(means.values()), axis=0)
    print_table(["machine", *methods], ([name, *row] for name, row in means.items()))


def score_with_pyod(splits: Sequence[Split]) -> list[list[float]]:
    with TemporaryDirectory() as directory:
        path = Path(directory, "splits.json")
        path.write_text(
            json.dumps([{"train": s.train, "test": s.test} for s in splits], default=str)
        )
        return run_script(PEERS / "pyod_audio.py", path, environment="peers").report["scores"]


def measure_false_alarms(_: argparse.Namespace) -> None:
    splits = [*iterate_folds(name) for name in MACHINES | SMALL_MACHINES]
    table = []
    for rate in 0.05, 0.01:
        healthy, faulty = [], []
        for split in splits:
            model = fit_split(split).calibrate(false_alarm_rate=rate)
            healthy += [row.verdict.is_flagged for row in score_files(model, split.healthy)]
            faulty += [row.verdict.is_flagged for row in score_files(model, split.faulty)]
        table.append([f"{rate:.0%}", f"{np.mean(healthy):.1%}", f"{np.mean(faulty):.0%}"])
    print_table(["rate asked", "healthy clips flagged", "faulty clips flagged"], table)


def create_odd_clips(path: Path, faulty_path: Path) -> tuple[list[np.ndarray], int]:
    clip, sample_rate = soundfile.read(path)
    noise = np.random.default_rng(0).normal(0, clip.std(), len(clip))
    tone = 2 * clip.std() * np.sin(2 * np.pi * 3000 * np.arange(len(clip)) / sample_rate)
    fault, _ = soundfile.read(faulty_path)
    return [2 * clip, clip / 2, clip + noise, clip + tone, fault], sample_rate


def measure_odd_clips(_: argparse.Namespace) -> None:
    table = []
    for name in MACHINES:
        healthy, faulty = list_files(name)
        *pool, spare = np.random.default_rng(0).permutation(healthy)
        odd_clips, sample_rate = create_odd_clips(spare, faulty[0])
        cells = []
        for count in 8, 12, 55:
            models = [
                oddhum.fit([*pool[:count], *added], sample_rate=sample_rate)
                for added in [[], *([clip] for clip in odd_clips)]
            ]
            clean, *recalls = (
                100 * np.mean([row.verdict.is_flagged for row in score_files(model, faulty[1:])])
                for model in models
            )
            cells.append(f"{clean:.0f} → {min(recalls):.0f}")
        table.append([name, *cells])
    print_table(["machine", "8 clips", "12 clips", "up to 55 clips"], table)


def measure_labels(arguments: argparse.Namespace) -> None:
    splits = [*iterate_folds(name) for name in MACHINES]
    splits += iterate_bearing_splits(arguments.bearing) if arguments.bearing else []
    rng, results = np.random.default_rng(0), defaultdict(list)
    for split in splits:
        faulty = list(rng.permutation(split.faulty))
        model, rest = fit_split(split), replace(split, faulty=faulty[10:])
        labeled = model.label(faulty[:10], fault="fault")
        flagged = [
            np.mean([row.verdict.is_flagged for row in score_files(each, files)])
            for files in (rest.faulty, rest.healthy)
            for each in (model, labeled)
        ]
        results[split.name].append([compute_auc(model, rest), compute_auc(labeled, rest), *flagged])
    means = {name: np.mean(values, axis=0) for name, values in results.items()}
    means["**mean**"] = np.mean(list(means.values()), axis=0)
    print_table(
        ["machine", "AUC", "faulty clips flagged (%)", "healthy clips flagged (%)"],
        (
            [
                name,
                f"{v[0]:.3f} → {v[1]:.3f}",
                *(f"{100 * v[i]:.0f} → {100 * v[i + 1]:.0f}" for i in (2, 4)),
            ]
            for name, v in means.items()
        ),
    )


def measure_naming(_: argparse.Namespace) -> None:
    model = oddhum.fit(DATA / "compressor/normal")
    kinds = {path.name: sorted(path.iterdir()) for path in (DATA / "compressor-faults").iterdir()}
    rng, known, unknown = np.random.default_rng(0), [], []
    for _draw in range(5):
        shuffled = {name: list(rng.permutation(kinds[name])) for name in sorted(kinds)}
        labeled = model
        for name, files in shuffled.items():
            labeled = labeled.label(files[:3], fault=name)
        for name, files in shuffled.items():
            known += [(name, row) for row in score_files(labeled, files[3:])]
            unknown += [(name, row) for row in score_files(labeled.remove_label(name), files)]
    table = []
    for label, pairs in ("labelled", known), ("left out", unknown):
        outcomes = [
            (row.verdict.is_flagged, row.fault == name, row.fault not in (name, None))
            for name, row in pairs
        ]
        table.append([label, *(f"{mean:.0%}" for mean in np.mean(outcomes, axis=0))])
    print_table(["the clip's kind is", "flagged", "right name", "wrong name"], table)


def measure_ceiling_fan(_: argparse.Namespace) -> None:
    speeds = [sorted(path.iterdir()) for path in (DATA / "ceiling-fan/normal").iterdir()]
    train = [*files[: len(files) // 2] for files in speeds]
    healthy = [*files[len(files) // 2 :] for files in speeds]
    split = Split("", train, healthy, sorted(DATA.glob("ceiling-fan/abnormal/*/*")))
    model = oddhum.fit(train, sample_rate=200, channel="all")
    verdicts = [format_verdicts(score_files(model, files)) for files in (healthy, split.faulty)]
    header = ["AUC", "healthy files' verdicts (%)", "unbalanced files' verdicts (%)"]
    print_table(header, [[compute_auc(model, split), *verdicts]])


def measure_bearing_lives(arguments: argparse.Namespace) -> None:
    table = []
    for life in sorted(arguments.femto.glob("Bearing*")):
        files = sorted(life.glob("acc_*.csv"))
        start = len(files) // 5
        model = oddhum.fit(files[:start], channel="all")
        windows = list(model.extract_sources(files[start:]))
        alarms = assess_recordings(model.score_windows(windows), model.alarm_rule).alarms
        alarm_index = next((a.raised_index for a in alarms if a.severity == "critical"), None)
        limit_db = np.median(model.reference_set.levels_db) + 20 * np.log10(2)
        is_doubled = [getattr(w.measurements, "level_db", 0) >= limit_db for w in windows]
        rule = model.alarm_rule
        is_sustained = np.convolve(is_doubled, np.ones(rule.span))[: len(windows)] >= rule.needed
        rms_indices = [
            np.argmax(each) if any(each) else None for each in (is_sustained, is_doubled)
        ]
        # Snapshots are 10 s apart.
        minutes = [
            "never" if index is None else f"{(len(windows) - 1 - index) / 6:.0f}"
            for index in (alarm_index, *rms_indices)
        ]
        table.append([life.name, f"{len(files) / 6:.0f}", *minutes])
    header = ["bearing", "life", "critical alarm", "doubled RMS, same rule", "doubled RMS, once"]
    print_table(header, table)


SECTIONS = {
    "complete": measure_complete_set,
    "runs": measure_unseen_runs,
    "dcase": measure_dcase_splits,
    "methods": measure_methods,
    "false-alarms": measure_false_alarms,
    "odd-clips": measure_odd_clips,
    "labels": measure_labels,
    "naming": measure_naming,
    "ceiling-fan": measure_ceiling_fan,
    "lives": measure_bearing_lives,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=SECTIONS)
    parser.add_argument("--bearing", type=Path, help="DCASE 2022's bearing/, with train/ and test/")
    parser.add_argument("--femto", type=Path, help="FEMTO's Learning_set/")
    parser.add_argument("--peers", action="store_true", help="add the paper's methods and pyod")
    arguments = parser.parse_args()
    required_directories = {"complete": arguments.bearing, "lives": arguments.femto}
    for name in arguments.sections or SECTIONS:
        print(f"## {name}\n")
        if required_directories.get(name, DATA):
            SECTIONS[name](arguments)
        else:
            print("Skipped: its directory was not given.\n")


if __name__ == "__main__":
    main()
