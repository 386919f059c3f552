import numpy as np
import prerequisites
import pytest

from oddhum.datasets.discovery import find_machines
from oddhum.datasets.filenames import Section
from oddhum.support.errors import InputError


def touch_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def touch_labeled_clips(root, healthy_count, faulty_count):
    touch_files(root, *(f"normal/{n:02}.wav" for n in range(healthy_count)))
    touch_files(root, *(f"abnormal/{n:02}.wav" for n in range(faulty_count)))


def test_shared_sets_have_their_published_counts():
    counts = {
        machine.name: (len(machine.train), len(machine.test), sum(c.faulty for c in machine.test))
        for machine in find_machines(prerequisites.get_dataset_path())
    }
    assert len(counts) == 16
    assert counts["dcase2020/slider/id_06"] == (66, 74, 40)
    assert counts["dcase2021/gearbox/section_00"] == (80, 80, 40)
    assert counts["dcase2023/valve/section_00"] == (66, 74, 40)
    assert counts["ceiling-fan"] == (97, 291, 194)
    assert counts["pc-fan"] == (60, 40, 20)
    assert counts["mimii/0dB/fan/id_00"] == (10, 30, 20)


def test_extracted_mimii_gets_the_baseline_split(tmp_path):
    directory = tmp_path / "-6_dB_fan" / "fan" / "id_02"
    touch_labeled_clips(directory, 7, 2)
    touch_files(directory, "normal/._00.wav", "normal/Thumbs.db", "notes.txt")
    [machine], [single] = find_machines(tmp_path), find_machines(directory)
    assert (machine.name, machine.machine_type, machine.snr_db) == (
        "-6_dB_fan/fan/id_02",
        "fan",
        -6,
    )
    assert (single.name, single.machine_type, single.snr_db) == ("id_02", "fan", -6)
    assert [clip.name for clip in machine.train] == [f"normal/0{n}.wav" for n in range(2, 7)]
    assert [(clip.name, clip.faulty) for clip in machine.test] == [
        ("normal/00.wav", False),
        ("normal/01.wav", False),
        ("abnormal/00.wav", True),
        ("abnormal/01.wav", True),
    ]


@pytest.mark.parametrize(
    ("train", "test", "section"),
    [
        ("normal_id_05_0", "test/id_05_0", Section("fan", "id_05", 2020)),
        (
            "section_03_source_train_normal_0",
            "target_test/section_03_target_test_0",
            Section("fan", "section_03", 2021),
        ),
        (
            "section_00_target_train_normal_0_a",
            "test/section_00_0",
            Section("fan", "section_00", 2022),
        ),
    ],
)
def test_evaluation_sets_have_no_labels(tmp_path, train, test, section):
    touch_files(
        tmp_path / "fan", f"train/{train}.wav", f"{test}.wav", "supplemental/section_00_0.wav"
    )
    [machine] = find_machines(tmp_path)
    assert (machine.section, len(machine.clips), machine.is_labeled) == (section, 2, False)
    with pytest.raises(InputError, match="labeled"):
        machine.create_splits(fold_count=2)


def test_copies_of_2021_test_clips_are_counted_once(tmp_path):
    names = {d: f"section_00_{d}_test_normal_0000.wav" for d in ("source", "target")}
    originals = [f"{domain}_test/{name}" for domain, name in names.items()]
    touch_files(tmp_path, *originals, *(f"test/{name}" for name in names.values()))
    [machine] = find_machines(tmp_path)
    assert [clip.name for clip in machine.test] == originals
    assert machine.section.rules_year == 2021


def test_faulty_training_clip_is_excluded(tmp_path):
    touch_files(
        tmp_path, "train/normal_id_01_0.wav", "train/anomaly_id_01_0.wav", "test/id_01_0.wav"
    )
    assert [clip.name for clip in find_machines(tmp_path)[0].train] == ["train/normal_id_01_0.wav"]


def test_folds_partition_healthy_clips_consecutively_and_never_train_on_faults(tmp_path):
    touch_labeled_clips(tmp_path, 11, 3)
    [machine] = find_machines(tmp_path)
    held_out = []
    for split in machine.create_splits(fold_count=4):
        assert sorted(split.train + split.test) == list(range(14))
        assert not any(machine.clips[index].faulty for index in split.train)
        held_out += sorted(c.name for p in split.test if not (c := machine.clips[p]).faulty)
    assert held_out == [f"normal/{n:02}.wav" for n in range(11)]
    with pytest.raises(InputError, match="11 folds at most"):
        machine.create_splits(fold_count=12)


def test_every_fold_tests_both_domains():
    [machine] = find_machines(prerequisites.get_dataset_path("dcase2023"))
    for split in machine.create_splits(fold_count=5):
        healthy = [clip for index in split.test if not (clip := machine.clips[index]).faulty]
        assert {clip.domain for clip in healthy} == {"source", "target"}


def test_invalid_data_set_error_names_the_expected_layout(tmp_path):
    touch_files(tmp_path, "clips/a.wav", "text.npz")
    np.savez(tmp_path / "flat.npz", train=np.ones((9, 4)), test=np.ones((9, 4)), faulty=[0, 1])
    np.savez(tmp_path / "objects.npz", train=np.array([{}]), test=[], faulty=[])
    for name, message in {
        "clips": "normal/ and abnormal/",
        "absent": "no such file",
        "text.npz": "not a .npz archive",
        "objects.npz": "not a .npz archive",
        "flat.npz": r"must be \(bands, frames, clips\)",
    }.items():
        with pytest.raises(InputError, match=message):
            find_machines(tmp_path / name)
