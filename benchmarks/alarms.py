"""Alarms per healthy day, time to alarm per fault, and the trend detector's delay.

Usage: python benchmarks/alarms.py ESC_50_AUDIO_DIRECTORY
"""

import argparse
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from duty_cycles import SAMPLE_RATE, Fault, Site, create_schedule, read_clip
from harness import DATA, format_table
from scipy.stats import norm

import oddhum
from oddhum.audio.simulation import add_transient
from oddhum.audio.sources import find_sources
from oddhum.audio.windows import Window
from oddhum.features.extractor import FeatureExtractor
from oddhum.features.types import ExtractedWindow
from oddhum.model.fitting import fit_from_windows
from oddhum.scoring.alarm import Alarm
from oddhum.scoring.assessment import assess_recordings
from oddhum.scoring.calibration import Calibration
from oddhum.scoring.results import Row, ScoredWindow, Verdict
from oddhum.scoring.trend import TrendDetector

HOUR_SECONDS, DAY_SECONDS = 3600, 24 * 3600
TRAINING_SECONDS, HEALTHY_SECONDS = HOUR_SECONDS, 4 * HOUR_SECONDS
WEEK_WINDOW_COUNT = 60_480
INTERFERENCE_PER_MINUTE = 0.5
FULL_SPEED = np.array([[0.0], [1.0]])
THREE_SPEEDS, INTERMEDIATE_SPEEDS = (0.7, 0.85, 1.0), (0.7, 0.775, 0.85, 0.925, 1.0)
TREND_MACHINES = {
    "gearbox": "dcase2021/gearbox/*/*",
    "slider 02": "dcase2020/slider/*/*_id_02_*",
    "valve": "dcase2023/valve/*/*",
}


@dataclass(frozen=True)
class Scenario:
    name: str
    pattern: str
    room_db: float
    has_speeds: bool
    window_seconds: float = 10


SCENARIOS = (
    Scenario("fan", "mimii/0dB/fan/id_00/normal/*", -10, has_speeds=False),
    Scenario("gearbox", "dcase2021/gearbox/train/*", -20, has_speeds=True),
    Scenario("slider", "dcase2020/slider/train/*_id_02_*", -50, has_speeds=True),
    Scenario("valve", "dcase2023/valve/train/*", -20, has_speeds=False),
    Scenario("compressor", "compressor/normal/*", -30, has_speeds=True, window_seconds=3),
)


def raise_band(samples: np.ndarray, gain_db: float) -> np.ndarray:
    spectrum = np.fft.rfft(samples)
    frequencies_hz = np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE)
    spectrum[(frequencies_hz > 2000) & (frequencies_hz < 3000)] *= 10 ** (gain_db / 20)
    return np.fft.irfft(spectrum, len(samples))


def add_knock(samples: np.ndarray, index: int) -> np.ndarray:
    rng = np.random.default_rng(index)
    at_seconds = rng.uniform(0.05, 0.95) * len(samples) / SAMPLE_RATE
    return add_transient(
        samples, rng, sample_rate=SAMPLE_RATE, at_seconds=at_seconds, seconds=0.02, above_db=20
    )


def add_gross_fault(samples: np.ndarray, index: int) -> np.ndarray:
    return raise_band(samples, 20)


def add_intermittent_fault(samples: np.ndarray, index: int) -> np.ndarray:
    return raise_band(samples, 20) if index % 5 == 4 else samples


def lower_level(samples: np.ndarray, index: int) -> np.ndarray:
    return samples * 10 ** (-12 / 20)


def extract_samples(
    extractor: FeatureExtractor, windows: Iterable[np.ndarray]
) -> Iterator[ExtractedWindow]:
    for index, samples in enumerate(windows):
        start = index * extractor.window_seconds
        yield extractor.extract_window(Window("stream", start, samples[None], SAMPLE_RATE))


def score_files(model: oddhum.Model, paths: list[Path]) -> list[ScoredWindow]:
    return list(model.score_windows(model.extract_sources(find_sources(paths, None))))


def count_events(model: oddhum.Model, windows: list[ScoredWindow]) -> Counter:
    alarms = assess_recordings(windows, model.alarm_rule).alarms
    counts = Counter(alarm.severity for alarm in alarms)
    detector = TrendDetector(model.calibration, model.extractor.window_seconds)
    counts["trend"] = sum(detector.step(scored) is not None for scored in windows)
    return counts


def measure_time_to_alarm(model: oddhum.Model, windows: Iterable[np.ndarray]) -> str:
    """Return the running time until a critical alarm, and how often it then cleared."""
    alarm, seconds, clear_count = Alarm(model.alarm_rule), None, 0
    for scored in model.score_windows(extract_samples(model.extractor, windows)):
        has_changed = alarm.step(scored)
        if alarm.severity == "critical" and seconds is None:
            seconds = alarm.running_seconds or scored.row.end
        clear_count += has_changed and seconds is not None and alarm.severity != "critical"
    if seconds is None:
        return "missed"
    return f"{seconds:.0f} s" + (f", {clear_count} clears" if clear_count else "")


def train_scenario(scenario: Scenario, interference: list[Path]) -> tuple[oddhum.Model, Site]:
    """Return a model, and a site whose machine, room and interference clips are all new to it."""
    rng, clips = np.random.default_rng(0), sorted(DATA.glob(scenario.pattern))
    rooms = [sorted(DATA.glob(f"cycling-compressor/{day}/off/*")) for day in ("0329", "0330")]
    test_clips = clips[::3]
    training_clips = [clip for clip in clips if clip not in test_clips]
    site = Site(training_clips, rooms[0], interference[::2], scenario.room_db)
    schedule = create_schedule(rng, TRAINING_SECONDS, THREE_SPEEDS if scenario.has_speeds else [1])
    windows = site.render_windows(
        rng, schedule, TRAINING_SECONDS, scenario.window_seconds, INTERFERENCE_PER_MINUTE
    )
    extractor = FeatureExtractor(SAMPLE_RATE, scenario.window_seconds)
    model = fit_from_windows(extract_samples(extractor, windows), extractor)
    return model, Site(test_clips, rooms[1], interference[1::2], scenario.room_db)


def measure_scenario(scenario: Scenario, interference: list[Path]) -> list[str]:
    model, site = train_scenario(scenario, interference)
    rng = np.random.default_rng(1)

    def render(schedule: np.ndarray, seconds: float, fault: Fault | None) -> Iterator[np.ndarray]:
        return site.render_windows(
            rng, schedule, seconds, scenario.window_seconds, INTERFERENCE_PER_MINUTE, fault
        )

    speeds = INTERMEDIATE_SPEEDS if scenario.has_speeds else [1]
    healthy = render(create_schedule(rng, HEALTHY_SECONDS, speeds), HEALTHY_SECONDS, None)
    counts = count_events(
        model, list(model.score_windows(extract_samples(model.extractor, healthy)))
    )
    one_minute_in_ten = create_schedule(rng, 1800, [1], (45, 45), (525, 525))
    faults = [
        render(FULL_SPEED, 300, add_gross_fault),
        render(one_minute_in_ten, 1800, add_gross_fault),
        render(FULL_SPEED, 900, add_intermittent_fault),
        render(FULL_SPEED, 300, add_knock),
        render(FULL_SPEED * min(speeds), 300, lower_level),
    ]
    return [
        f"{scenario.name}, {scenario.window_seconds:g} s",
        "3" if scenario.has_speeds else "1",
        f"{scenario.room_db:g} dB",
        *(f"{counts[key] * DAY_SECONDS / HEALTHY_SECONDS:g}" for key in ("critical", "warning")),
        str(counts["trend"]),
        *(measure_time_to_alarm(model, windows) for windows in faults),
    ]


def measure_unmixed_recordings() -> Iterator[list[str]]:
    days = sorted((DATA / "cycling-compressor").iterdir())
    runs = sorted((DATA / "pc-fan" / "normal").iterdir())
    for name, groups in ("cycling compressor, days", days), ("PC fan, runs", runs):
        counts = Counter()
        for group in groups:
            model = oddhum.fit([other for other in groups if other != group])
            windows = score_files(model, [group])
            counts += count_events(model, windows)
            counts.update("stopped" for scored in windows if scored.row.verdict == "stopped")
            counts["windows"] += len(windows)
        yield [name, *(str(counts[key]) for key in ("windows", "stopped", "critical", "warning"))]


def count_trends(
    calibration: Calibration, windows: list[ScoredWindow], count: int, rng: np.random.Generator
) -> int:
    """Return the number of trends in `count` 10 s windows drawn from `windows`."""
    detector, indices = TrendDetector(calibration, 10), rng.integers(len(windows), size=count)
    return sum(detector.step(windows[index]) is not None for index in indices.tolist())


def measure_trend(pattern: str) -> list[str]:
    """Resample held-out clips into streams of independent windows."""
    rng, paths = np.random.default_rng(0), sorted(DATA.glob(pattern))
    model = oddhum.fit([path for path in paths if path.parent.name == "train"])
    test_paths = [path for path in paths if path.parent.name != "train"]
    faulty = score_files(model, [path for path in test_paths if "anomaly" in path.name])
    healthy = score_files(model, [path for path in test_paths if "anomaly" not in path.name])

    trend_counts = [count_trends(model.calibration, faulty, 30, rng) for _ in range(500)]
    detected_fraction, week_count = np.mean(np.array(trend_counts) > 0), 4
    false_count = count_trends(model.calibration, healthy, week_count * WEEK_WINDOW_COUNT, rng)
    return [
        f"{detected_fraction:.0%}",
        f"{false_count / week_count:g}",
        *measure_month(model, paths),
    ]


def measure_independent_false_trends(week_count: int = 50, calibration_count: int = 70) -> float:
    """Return the trends a week on independent scores, with a new calibration set each week."""
    rng, trend_count = np.random.default_rng(0), 0
    for _ in range(week_count):
        calibration = Calibration(rng.standard_normal(calibration_count), 0.01)
        quantiles = norm.ppf((np.arange(2000) + 0.5) / 2000)
        rows = (
            Row("stream", 0, 10, score, calibration.compute_p_value(score), Verdict.HEALTHY, "")
            for score in quantiles
        )
        windows = [ScoredWindow(row, residual_db=np.zeros(16)) for row in rows]
        trend_count += count_trends(calibration, windows, WEEK_WINDOW_COUNT, rng)
    return trend_count / week_count


def measure_month(model: oddhum.Model, paths: list[Path]) -> list[str]:
    """Return the days of the first trend and critical alarm, as a band rises 0.7 dB a day."""
    rng, alarm = np.random.default_rng(0), Alarm(model.alarm_rule)
    detector = TrendDetector(model.calibration, model.extractor.window_seconds)
    paths = [path for path in paths if path.parent.name != "train" and "anomaly" not in path.name]
    days = {}
    for day in range(1, 31):
        clips = (raise_band(read_clip(path), 0.7 * (day - 1)).astype(np.float32) for path in paths)
        windows = list(model.score_windows(extract_samples(model.extractor, clips)))
        # Drawing with replacement would repeat one unusual clip like an intermittent fault.
        for index in [*rng.permutation(len(windows)) for _ in range(8640 // len(windows))]:
            if detector.step(windows[index]):
                days.setdefault("trend", day)
            if alarm.step(windows[index]):
                days.setdefault(alarm.severity, day)
        if "critical" in days:
            break
    return [str(days.get(key, "none")) for key in ("trend", "warning", "critical")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("interference_directory", type=Path, help="the audio directory of ESC-50")
    interference = sorted(parser.parse_args().interference_directory.glob("*.wav"))
    if not interference:
        parser.error("interference_directory holds no WAV files")
    header = ["machine, window", "speeds", "room", "critical a day", "warnings a day", "trends"]
    header += ["gross fault", "runs 1 min in 10", "1 window in 5", "knock", "quieter"]
    print(
        format_table(header, (measure_scenario(each, interference) for each in SCENARIOS)),
        end="\n\n",
    )
    header = ["held out in turn", "windows", "stopped", "critical alarms", "warnings"]
    print(format_table(header, measure_unmixed_recordings()), end="\n\n")
    header = ["machine", "real faults within 30 windows", "false trends a week"]
    header += ["day of first trend", "of first warning", "of critical alarm"]
    print(
        format_table(
            header, ([name, *measure_trend(each)] for name, each in TREND_MACHINES.items())
        )
    )
    print(f"\nFalse trends a week, independent scores: {measure_independent_false_trends():g}")


if __name__ == "__main__":
    main()
