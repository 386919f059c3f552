"""The labeled recordings, and their splits into training and test files."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from harness import DATA


@dataclass(frozen=True)
class Split:
    name: str
    train: list[Path]
    healthy: list[Path]
    faulty: list[Path]

    @property
    def test(self) -> list[Path]:
        return self.healthy + self.faulty

    @property
    def is_faulty(self) -> np.ndarray:
        return np.arange(len(self.test)) >= len(self.healthy)


DCASE = {
    "slider 02": "dcase2020/slider/*/*_id_02_*",
    "slider 06": "dcase2020/slider/*/*_id_06_*",
    "gearbox": "dcase2021/gearbox/*/*",
    "valve": "dcase2023/valve/*/*",
}
MACHINES = DCASE | {
    "fan, 0 dB": "mimii/0dB/fan/id_00/*/*",
    "compressor": "compressor/*/*.flac",
    "PC fan": "pc-fan/*/*/*",
}
SMALL_MACHINES = {
    f"{kind} {number}, −6 dB": f"mimii/min6dB/{kind}/id_{number}/*/*"
    for kind in ("fan", "pump", "slider", "valve")
    for number in ("00", "02")
}


def partition_by_label(paths: list[Path]) -> tuple[list[Path], list[Path]]:
    """Return the healthy and the faulty files."""
    faulty = [path for path in paths if "abnormal" in path.parts or "anomaly_" in path.name]
    return sorted(set(paths) - set(faulty)), sorted(faulty)


def list_files(name: str) -> tuple[list[Path], list[Path]]:
    return partition_by_label(list(DATA.glob((MACHINES | SMALL_MACHINES)[name])))


def create_given_split(name: str, paths: list[Path]) -> Split:
    train = sorted(path for path in paths if path.parent.name == "train")
    return Split(name, train, *partition_by_label(list(set(paths) - set(train))))


def iterate_bearing_splits(directory: Path) -> Iterator[Split]:
    for section in "00", "01", "02":
        paths = list(directory.glob(f"*/section_{section}_*.wav"))
        yield create_given_split(f"bearing {section}", paths)


def iterate_folds(name: str) -> Iterator[Split]:
    """Yield shuffled folds, whose training and test clips share their conditions."""
    healthy, faulty = list_files(name)
    shuffled = np.random.default_rng(0).permutation(healthy)
    for held_out in np.array_split(shuffled, 3 if len(healthy) > 20 else 5):
        yield Split(name, sorted(set(healthy) - set(held_out)), list(held_out), faulty)


def iterate_run_splits() -> Iterator[Split]:
    """Yield splits whose healthy test clips are from another run or day."""
    healthy, faulty = list_files("PC fan")
    for run in sorted({path.parent for path in healthy}):
        train = [path for path in healthy if path.parent != run]
        yield Split("PC fan, each run held out", train, sorted(run.iterdir()), faulty)
    days = [sorted(day.glob("run/*")) for day in sorted((DATA / "cycling-compressor").iterdir())]
    for train, test in days, days[::-1]:
        yield Split("cycling compressor, the other day", train, test, [])
    healthy, faulty = list_files("compressor")
    yield Split("compressor, the last third", healthy[:40], healthy[40:], faulty)
