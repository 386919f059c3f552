"""Time and memory of the commands that have no peer, or none that finishes at this size."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import soundfile
from harness import DATA, DEFAULT_RUN_COUNT, format_table, measure_interleaved, run_oddhum
from recordings import Clips, write_femto_files

LONG_FILE_HOURS = 3
CWRU_PATH = DATA / "cwru" / "IR007_0.mat"
CWRU_OPTIONS = "--sample-rate 12000 --channel *DE_time --shaft-rpm 1797 --bearing 9,0.3126,1.537"

type Commands = Mapping[tuple[str, str], Sequence[object]]
"""The arguments of each command, by its description and that of its input."""


def write_long_file(path: Path) -> Path:
    clips = Clips(LONG_FILE_HOURS * 360)
    with soundfile.SoundFile(path, "w", clips.sample_rate, 1) as file:
        for samples in clips.iterate_samples():
            file.write(samples)
    return path


def create_commands(directory: Path) -> tuple[Commands, Commands]:
    """Write the inputs. Return the fast and the slow commands, each after those that it needs."""
    small, medium, large = Clips(100), Clips(1000), Clips(5000)
    inputs = {clips: clips.write(directory / str(clips.count)) for clips in (small, medium, large)}
    new_paths = sorted(inputs[large].iterdir())[-10:]
    test_directory = small.write_test(directory / "test")
    faulty_paths = sorted(test_directory.glob("anomaly*"))[:10]
    femto_directory = write_femto_files(directory / "femto", 1000)
    long_path = write_long_file(directory / "long.wav")
    model, femto_model, nncp_model, output = (
        directory / f"{name}.oddhum" for name in ("signature", "femto", "nncp", "output")
    )
    run_oddhum("fit", inputs[medium], "-o", model)
    run_oddhum("fit", femto_directory, "-o", femto_model)
    edit_size = f"10 × 10 s, a model of {medium.count:,}"
    fast = {
        ("`--help`", ""): ["--help"],
        ("`calibrate`", f"a model of {medium.count:,}"): [
            *("calibrate", model, "--false-alarm-rate", 0.05, "-o", output)
        ],
        ("`diagnose`", "one CWRU file"): ["diagnose", CWRU_PATH, *CWRU_OPTIONS.split()],
        ("`label`", edit_size): ["label", model, *faulty_paths, "--fault", "rail", "-o", output],
        ("`update`", edit_size): ["update", model, *new_paths, "-o", output],
        ("`score`", "1,000 FEMTO files"): ["score", femto_model, femto_directory],
        ("`explain`", str(medium)): ["explain", model, inputs[medium], "-o", directory / "a.html"],
    }
    slow = {
        ("`fit`", str(large)): ["fit", inputs[large], "-o", output],
        ("`score`", str(medium)): ["score", model, inputs[medium]],
        ("`score`", f"one file of {LONG_FILE_HOURS} hours"): ["score", model, long_path],
        ("`fit --method nncp`", str(medium)): [
            *("fit", inputs[medium], "--method", "nncp", "-o", nncp_model)
        ],
        ("`score`, nncp", str(medium)): ["score", nncp_model, inputs[medium]],
        ("`decompose`", str(small)): ["decompose", inputs[small], "--out", directory / "factors"],
    }
    return fast, slow


def format_report() -> str:
    with TemporaryDirectory() as directory:
        fast, slow = create_commands(Path(directory))
        runners = {
            key: partial(run_oddhum, *arguments) for key, arguments in {**fast, **slow}.items()
        }
        run_counts = dict.fromkeys(fast, DEFAULT_RUN_COUNT) | dict.fromkeys(slow, 1)
        medians = measure_interleaved(runners, max_run_counts=run_counts)
    lines = [
        [*key, f"{median.seconds:.3g} s", f"{median.peak_mb:,.0f} MB", str(run_counts[key])]
        for key, median in medians.items()
    ]
    return format_table(["command", "input", "time", "peak memory", "runs"], sorted(lines))
