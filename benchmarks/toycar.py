"""AUC of the paper's methods on the toy car, and of each rank on the toy car and other machines.

python benchmarks/toycar.py [protocols|ranks]
"""

import sys
from collections.abc import Iterable, Iterator

import numpy as np
from harness import DATA, format_table
from sklearn.metrics import roc_auc_score

from oddhum.datasets.discovery import find_machines
from oddhum.detectors.autoencoder.detector import fit_spectrograms
from oddhum.detectors.autoencoder.transductive import compute_paper_scores, decompose_set
from oddhum.detectors.registry import DEFAULT_RANKS, PAPER_METHODS
from oddhum.features.mel import log_mels

SEEDS = range(3)
FIXED_RANKS = 5, 10, 20

type Dataset = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The training clips, the test clips, and whether each test clip is faulty."""


def load_toy_car() -> Dataset:
    with np.load(DATA / "arrays" / "toycar_id_01.npz") as archive:
        return archive["train"], archive["test"], archive["faulty"]


def iterate_datasets() -> Iterator[tuple[str, Dataset]]:
    yield "toy car", load_toy_car()
    for machine in [*find_machines(DATA / f"dcase{year}") for year in (2020, 2021, 2023)]:
        [split], clips = machine.create_splits(None), log_mels(machine.files)
        faulty = np.array([machine.clips[index].faulty for index in split.test])
        yield machine.name, (clips[..., split.train], clips[..., split.test], faulty)


def format_protocol_table() -> str:
    train, test, faulty = load_toy_car()

    def format_aucs(runs: Iterable[np.ndarray]) -> str:
        aucs = [roc_auc_score(faulty, scores) for scores in runs]
        return f"{np.mean(aucs):.3f} ({min(aucs):.3f}–{max(aucs):.3f})"

    def format_row(method: str) -> list[str]:
        rank = DEFAULT_RANKS.get(method)
        sets = [decompose_set(clips, method, rank) if rank else clips for clips in (train, test)]
        paper_scores = compute_paper_scores(*sets, seeds=SEEDS, frame_count=train.shape[1])
        scores = (fit_spectrograms(train, method=method, seed=seed).score(test) for seed in SEEDS)
        label = f"`{method}`" + (f", K = {rank}" if rank else "")
        return [label, format_aucs(paper_scores), format_aucs(scores)]

    header = ["method", "the paper's protocol", "one clip at a time"]
    return format_table(header, map(format_row, PAPER_METHODS))


def compute_mean_auc(dataset: Dataset, method: str, rank: int) -> float:
    train, test, faulty = dataset
    detectors = (fit_spectrograms(train, method=method, rank=rank, seed=seed) for seed in SEEDS)
    return float(np.mean([roc_auc_score(faulty, detector.score(test)) for detector in detectors]))


def format_rank_table() -> str:
    """Return the AUC of one clip at a time, at the best fixed rank and at the automatic rank."""
    lines, aucs = [], []
    for name, dataset in iterate_datasets():
        lines.append([name])
        for method in DEFAULT_RANKS:
            ranks = *FIXED_RANKS, fit_spectrograms(dataset[0], method=method, rank="auto").rank
            *fixed, auto = ((compute_mean_auc(dataset, method, rank), rank) for rank in ranks)
            lines[-1] += [f"{auc:.3f} ({rank})" for auc, rank in (max(fixed), auto)]
            aucs += [max(fixed)[0], auto[0]]
    means = np.reshape(aucs, (len(lines), -1)).mean(axis=0)
    header = [f"`{method}` {column}" for method in DEFAULT_RANKS for column in ("best", "auto")]
    return format_table(["machine", *header], [*lines, ["mean", *(f"{auc:.3f}" for auc in means)]])


if __name__ == "__main__":
    sections = {"protocols": format_protocol_table, "ranks": format_rank_table}
    for section in sys.argv[1:] or sections:
        print(sections[section](), end="\n\n", flush=True)
