"""Discovery of the machines in a data set, and their training and test splits."""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from oddhum.audio.sources import find_audio_files
from oddhum.datasets.filenames import Section, infer_section, parse_clip_name, parse_mimii_path
from oddhum.support.errors import InputError

_DOMAIN_TEST_DIRECTORIES = ("source_test", "target_test")
_DCASE_DIRECTORIES = ("train", "test", *_DOMAIN_TEST_DIRECTORIES)
_LABEL_DIRECTORIES = ("normal", "abnormal")


@dataclass(frozen=True)
class DatasetClip:
    """`name` is relative to the machine's directory. `faulty` is None if there is no label."""

    name: str
    faulty: bool | None
    domain: str = ""


@dataclass(frozen=True)
class Split:
    """Indices into `Machine.clips`."""

    train: tuple[int, ...]
    test: tuple[int, ...]


@dataclass(frozen=True)
class Machine:
    """`path` is the directory of the clips, or a .npz archive of their spectrograms."""

    name: str
    path: Path
    train: tuple[DatasetClip, ...]
    test: tuple[DatasetClip, ...]
    machine_type: str = ""
    snr_db: int | None = None
    section: Section | None = None

    @property
    def clips(self) -> tuple[DatasetClip, ...]:
        return self.train + self.test

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(self.path / clip.name for clip in self.clips)

    @property
    def is_labeled(self) -> bool:
        """Whether the AUC is defined: every test clip has a label, and both labels occur."""
        return {clip.faulty for clip in self.test} == {False, True}

    def create_splits(self, fold_count: int | None = None) -> list[Split]:
        """Return the data set's own split, or one split for each cross-validation fold.

        A fold tests on all faulty clips and on consecutive healthy clips of each domain.
        Consecutive clips are correlated, so shuffling them would bias the AUC upward.

        Raises:
            InputError: The machine has too few clips or labels for these splits.
        """
        clips = self.clips
        if not self.train or not self.test:
            raise InputError(f"it has no {'test' if self.train else 'healthy training'} clips")
        if fold_count is None:
            indices = tuple(range(len(clips)))
            return [Split(indices[: len(self.train)], indices[len(self.train) :])]
        if not self.is_labeled:
            raise InputError("cross-validation requires labeled healthy and faulty clips")
        healthy_by_domain = defaultdict(list)
        for index, clip in sorted(enumerate(clips), key=lambda item: item[1].name):
            if not clip.faulty:
                healthy_by_domain[clip.domain].append(index)
        if fold_count > (max_count := max(map(len, healthy_by_domain.values()))):
            raise InputError(f"its healthy clips allow {max_count} folds at most, not {fold_count}")
        fold_by_index = {
            index: offset * fold_count // len(healthy_indices)
            for healthy_indices in healthy_by_domain.values()
            for offset, index in enumerate(healthy_indices)
        }
        return [
            Split(
                tuple(index for index in fold_by_index if fold_by_index[index] != fold),
                tuple(i for i in range(len(clips)) if fold_by_index.get(i, fold) == fold),
            )
            for fold in range(fold_count)
        ]


def find_machines(dataset: Path) -> list[Machine]:
    """Return the machines at any depth of a directory, or the one in a .npz archive, by name.

    Raises:
        InputError: `dataset` does not exist or contains no machine.
    """
    root = dataset.expanduser().resolve()
    if not root.exists():
        raise InputError(f"no such file or directory: {dataset}")
    machines = [_read_archive_machine(root)] if root.is_file() else list(_scan_directory(root))
    if not machines:
        raise InputError(
            f"{dataset} contains no machine; expected, at any depth, normal/ and abnormal/, "
            "or train/ and test/ with DCASE file names"
        )
    return sorted(machines, key=lambda machine: machine.name)


def read_archive(path: Path, *names: str) -> list[NDArray[np.generic]]:
    """Return the named arrays of a spectrogram archive."""
    try:
        with path.open("rb") as file:
            archive = np.lib.npyio.NpzFile(file)
            return [archive[name] for name in names]
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is not a .npz archive of `train` and `test`, each (bands, frames, clips) "
            f"in dB, and `faulty`, one boolean per test clip: {error}"
        ) from error


def _read_archive_machine(path: Path) -> Machine:
    train, test, faulty = read_archive(path, "train", "test", "faulty")
    if train.ndim != 3 or train.shape[:2] != test.shape[:-1] or faulty.shape != test.shape[2:]:
        raise InputError(
            f"{path}: `train` and `test` must be (bands, frames, clips) and `faulty` (test clips,)"
            f", not {train.shape}, {test.shape} and {faulty.shape}"
        )
    if not np.isin(faulty, (0, 1)).all():
        raise InputError(f"{path}: `faulty` must contain booleans, or 0 and 1")
    return Machine(
        path.stem,
        path,
        tuple(DatasetClip(f"train/{index}", False) for index in range(train.shape[2])),
        tuple(DatasetClip(f"test/{index}", bool(label)) for index, label in enumerate(faulty)),
    )


def _scan_directory(root: Path) -> Iterator[Machine]:
    groups: dict[tuple[Path, str], list[DatasetClip]] = defaultdict(list)
    for file in find_audio_files(root):
        parts = file.relative_to(root).parts
        depth = next(
            (i for i, part in enumerate(parts) if part.lower() in _LABEL_DIRECTORIES), None
        )
        is_dcase_layout = len(parts) > 1 and parts[-2] in _DCASE_DIRECTORIES
        if is_dcase_layout and (parsed := parse_clip_name(file.name)):
            clip = DatasetClip("/".join(parts[-2:]), parsed.faulty, parsed.domain)
            groups[file.parents[1], parsed.section].append(clip)
        elif depth is not None:
            clip = DatasetClip("/".join(parts[depth:]), parts[depth].lower() == "abnormal")
            groups[root.joinpath(*parts[:depth]), ""].append(clip)
    for (directory, section_name), clips in groups.items():
        name = directory.name if directory == root else directory.relative_to(root).as_posix()
        if section_name:
            yield _create_dcase_machine(name, directory, section_name, clips)
        else:
            yield _create_mimii_machine(name, directory, clips)


def _create_dcase_machine(
    name: str, directory: Path, section_name: str, clips: list[DatasetClip]
) -> Machine:
    train = tuple(clip for clip in clips if clip.name.startswith("train/") and not clip.faulty)
    test_clips = [clip for clip in clips if not clip.name.startswith("train/")]
    # The official baseline copies 2021's source_test/ and target_test/ into test/.
    unique_test_clips: dict[str, DatasetClip] = {}
    for clip in sorted(test_clips, key=lambda clip: clip.name.startswith("test/")):
        unique_test_clips.setdefault(clip.name.partition("/")[2], clip)
    section = infer_section(
        directory.name,
        section_name,
        has_separate_domains=any(c.name.startswith(_DOMAIN_TEST_DIRECTORIES) for c in test_clips),
    )
    test = tuple(unique_test_clips.values())
    return Machine(f"{name}/{section_name}", directory, train, test, directory.name, None, section)


def _create_mimii_machine(name: str, directory: Path, clips: list[DatasetClip]) -> Machine:
    """Split as the MIMII baseline does: test on all faulty clips and as many healthy ones.

    At least half of the healthy clips remain for training. No MIMII machine reaches that limit.
    """
    healthy = tuple(clip for clip in clips if not clip.faulty)
    faulty = tuple(clip for clip in clips if clip.faulty)
    test_count = min(len(faulty), len(healthy) // 2)
    train, test = healthy[test_count:], healthy[:test_count] + faulty
    return Machine(name, directory, train, test, *parse_mimii_path(directory))
