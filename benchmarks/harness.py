"""Shared by the benchmarks: the peers' environments, timed processes and result tables.

Peak memory comes from the `resource` module, so the benchmarks need Linux or macOS.
"""

import json
import os
import subprocess
import sys
import venv
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

ROOT = Path(__file__).resolve().parents[1]
PEERS = ROOT / "benchmarks" / "peers"
DATA = ROOT.parent / "shared" / "data"

# The arguments of each environment's `pip install` commands. nn-fac pins an old tensorly.
ENVIRONMENTS = frozendict(
    {
        "peers": (
            "torch==2.16.0 tensorly==0.10.0 tensortools==0.4 scikit-learn==1.10.0 librosa==1.1.0 "
            "pyod==3.6.13 jax==0.12.2 pandas==3.1.2 absl-py namex optree rich",
            # Keras needs h5py only to save models, and h5py has no build for Python 3.15.
            "--no-deps keras==3.16.0 torchaudio==2.11.1",
        ),
        "peers-nn-fac": ("nn-fac==0.3.5",),
    }
)
DEFAULT_RUN_COUNT = 3

# TensorFlow, the default backend of Keras, has no build for Python 3.15.
_PEER_VARIABLES = frozendict(KERAS_BACKEND="jax")
# These would stop OpenBLAS from choosing the kernels that suit the processor.
_REMOVED_VARIABLES = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"
# A child's peak memory starts at its parent's, so a small process starts and times the command.
_TIMER_SCRIPT = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
seconds = time.perf_counter() - start
print("\\n" + json.dumps([status, seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss]))
"""
_MAXRSS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024


@dataclass(frozen=True)
class Measurement:
    """The cost of one run. `peak_mb` is the resident memory of its largest process."""

    seconds: float
    peak_mb: float
    report: dict[str, Any] = field(default_factory=dict)
    output: str = ""


@dataclass(frozen=True)
class Row:
    """One comparison. `target` is the minimum of `ratio` that the project aims for."""

    work: str
    input: str
    peer: str
    theirs: Measurement
    ours: Measurement
    quality: str = ""
    target: float | None = None

    @property
    def ratio(self) -> float:
        return self.theirs.seconds / self.ours.seconds


def get_interpreter(environment: str | None = None) -> Path:
    """Return the interpreter of one of `ENVIRONMENTS`, installed on first use, or else this one."""
    if environment is None:
        return Path(sys.executable)
    directory = user_cache_path("oddhum") / "benchmarks" / environment
    interpreter, stamp_path = directory / "bin" / "python", directory / "installed.txt"
    stamp = "\n".join([sys.version, *ENVIRONMENTS[environment]])
    with FileLock(directory.with_suffix(".lock")):
        if not stamp_path.exists() or stamp_path.read_text() != stamp:
            print(f"Installing {directory}", file=sys.stderr)
            venv.create(directory, clear=True, symlinks=True, with_pip=True)
            for arguments in ENVIRONMENTS[environment]:
                command = [interpreter, "-m", "pip", "install", "--quiet", *arguments.split()]
                subprocess.run(command, check=True)
            stamp_path.write_text(stamp)
    return interpreter


def run_command(*command: object, statuses: Iterable[int] = (0,), **variables: str) -> Measurement:
    """Time a whole process, with the environment `variables` added.

    The last line of its output, if it is a JSON object, becomes the report. A report's "seconds"
    replaces the time of the process, for scripts that time only the work itself.

    Raises:
        RuntimeError: The exit status is not one of `statuses`.
    """
    inherited = {name: os.environ[name] for name in os.environ.keys() - _REMOVED_VARIABLES}
    arguments = [str(argument) for argument in command]
    process = subprocess.run(
        [sys.executable, "-S", "-c", _TIMER_SCRIPT, *arguments],
        env=inherited | variables,
        capture_output=True,
        text=True,
    )
    *lines, timing = ["", *filter(None, process.stdout.splitlines())]
    status, seconds, maxrss = json.loads(timing) if process.returncode == 0 else (None, 0, 0)
    if status not in statuses:
        raise RuntimeError(f"{' '.join(arguments)} failed:\n{process.stderr[-3000:]}")
    report = json.loads(lines[-1]) if lines[-1].startswith("{") else {}
    seconds = report.get("seconds", seconds)
    return Measurement(seconds, maxrss / _MAXRSS_PER_MB, report, "\n".join(lines))


def run_oddhum(*arguments: object, **variables: str) -> Measurement:
    """`run_command` for an oddhum command, whatever its verdict."""
    return run_command(sys.executable, "-m", "oddhum", *arguments, statuses=(0, 1, 3), **variables)


def run_script(
    script: Path, *arguments: object, environment: str | None = None, **variables: str
) -> Measurement:
    """`run_command` for a Python script, in this environment or in one of `ENVIRONMENTS`."""
    interpreter = get_interpreter(environment)
    return run_command(interpreter, script, *arguments, **_PEER_VARIABLES | variables)


def measure_interleaved[K](
    runners: Mapping[K, Callable[[], Measurement]],
    run_count: int = DEFAULT_RUN_COUNT,
    max_run_counts: Mapping[K, int] = frozendict(),
) -> dict[K, Measurement]:
    """Call the runners in turn, `run_count` times, and return each one's run of median time.

    Interleaving spreads a change in the machine's load over all of them. `max_run_counts` limits
    the runs of slow runners.
    """
    runs = defaultdict(list)
    for index in range(run_count):
        for key, run in runners.items():
            if index < max_run_counts.get(key, run_count):
                runs[key].append(run())
    return {
        key: sorted(measurements, key=lambda each: each.seconds)[len(measurements) // 2]
        for key, measurements in runs.items()
    }


def format_table(header: Iterable[str], lines: Iterable[Iterable[str]]) -> str:
    """Return a Markdown table."""
    names = list(header)
    return "\n".join(f"| {' | '.join(line)} |" for line in [names, ["---"] * len(names), *lines])


def format_cost(measurement: Measurement) -> str:
    return f"{measurement.seconds:.3g} s, {measurement.peak_mb:,.0f} MB"


def format_comparisons(rows: Iterable[Row]) -> str:
    """Return the Markdown table of ratios. It marks missed targets and faster peers."""

    def format_cells(row: Row) -> list[str]:
        ratio = f"{row.ratio:.1f}×" + (" (the peer is faster)" if row.ratio < 1 else "")
        target = ""
        if row.target:
            target = f"{row.target:g}×" + (" (missed)" if row.ratio < row.target else "")
        costs = map(format_cost, (row.theirs, row.ours))
        return [row.work, row.input, row.peer, *costs, ratio, target, row.quality]

    header = ["work", "input", "peer", "peer's cost", "oddhum's cost", "ratio", "target", "notes"]
    return format_table(header, map(format_cells, rows))
