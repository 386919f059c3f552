"""A temporary site of simulated machines, with a month of history that real models scored."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

from oddhum.audio.simulation import MachineKind, simulate_clip
from oddhum.audio.sources import find_sources
from oddhum.model.fitting import fit
from oddhum.model.model import Model
from oddhum.scoring.alarm import Alarm
from oddhum.scoring.results import ScoredWindow
from oddhum.scoring.trend import TrendDetector
from oddhum.service.actions import UserActions
from oddhum.service.config import HEALTHY_CLIP_NAME, SiteConfig
from oddhum.service.demo.machines import (
    MACHINES,
    SAMPLE_RATE,
    WINDOW_SECONDS,
    Condition,
    SimulatedMachine,
    SimulatedSource,
)
from oddhum.service.site import Site, open_site
from oddhum.service.spectra import SpectrumLayout
from oddhum.service.storage.alarms import TREND
from oddhum.service.storage.history import DAY_SECONDS, HOUR_SECONDS
from oddhum.service.worker import MachineWorker, compute_file_digest
from oddhum.support.types import FloatArray

_TRAINING_CLIP_COUNT, _POOL_SIZE = 40, 10
# The history is sampled more sparsely as it gets older: (age, interval) in seconds.
_SAMPLING = ((30 * DAY_SECONDS, 1400), (DAY_SECONDS, 200), (HOUR_SECONDS, 10), (0, 0))


@contextmanager
def open_demo_site(base_url: str) -> Iterator[Site]:
    """Create the site in a temporary directory, which is deleted afterwards."""
    tables = [
        {"name": item.name, "model": f"{item.name}.oddhum", "microphone": "(simulated)"}
        for item in MACHINES
    ]
    document = {"name": "Simulated plant", "state": "state", "machine": tables}
    with (
        TemporaryDirectory(prefix="oddhum-demo-") as directory,
        open_site(SiteConfig.model_validate(document, context=Path(directory)), base_url) as site,
    ):
        site.is_simulated, now = True, time.time()
        simulator = _HistorySimulator(now)
        for machine in MACHINES:
            worker = site.machines_by_name[machine.name]
            worker.source = SimulatedSource(machine, now)
            if machine.has_model:
                simulator.record_history(machine, worker)
        for alarm in site.alarm_log.get_open_alarms(len(MACHINES)):
            if alarm.ended_at and alarm.kind != TREND:
                UserActions(site, "the simulation").acknowledge_alarm(alarm)
        yield site


class _HistorySimulator:
    """Scoring a month would take minutes, so windows are drawn from a pool for each condition.

    Machines of one kind share their healthy clips and their model, to start sooner.
    """

    def __init__(self, now: float) -> None:
        self._now, self._rng = now, np.random.default_rng(0)
        self._clips = {
            kind: [
                simulate_clip(kind, self._rng, seconds=WINDOW_SECONDS)
                for _ in range(_POOL_SIZE + _TRAINING_CLIP_COUNT)
            ]
            for kind in sorted({machine.kind for machine in MACHINES})
        }
        self._get_model, self._get_pool = cache(self._fit_model), cache(self._score_pool)

    def record_history(self, machine: SimulatedMachine, worker: MachineWorker) -> None:
        model, recorder = self._get_model(machine.kind, machine.is_cycling), worker.recorder
        model.save(worker.config.model)
        self._save_clips([worker.directory / HEALTHY_CLIP_NAME], machine.kind, Condition())
        offsets = [*range(-age, -end, step) for (age, step), (end, _) in pairwise(_SAMPLING)]
        layout, digest = (
            SpectrumLayout.create_for_model(model),
            compute_file_digest(worker.config.model),
        )
        recorder.set_model(layout, digest, self._now + offsets[0])
        alarm, trends = Alarm(model.alarm_rule), TrendDetector(model.calibration, WINDOW_SECONDS)
        for offset in offsets:
            condition, timestamp = machine.get_condition(offset), self._now + offset
            scored = self._get_pool(model, machine.kind, condition)[self._rng.integers(_POOL_SIZE)]
            scored = replace(scored, recorded_at=datetime.fromtimestamp(timestamp, UTC))
            recorder.add_window(scored, timestamp)
            if (condition.impact_amplitude or alarm.severity) and alarm.step(scored):
                recorder.end_alarm()
                if alarm.severity and alarm.cause:
                    directory = worker.directory / "alarms" / f"simulated{offset}"
                    paths = [directory / f"{index}.wav" for index in range(alarm.rule.needed)]
                    self._save_clips(paths, machine.kind, condition)
                    recorder.start_alarm(
                        alarm.kind, alarm.severity, alarm.cause.reason, directory.name
                    )
            if condition.tone_amplitude and (trend := trends.step(scored)):
                since = trend.started_at.timestamp() if trend.started_at else None
                recorder.add_trend(trend.message, trend.change_db, since)
        recorder.commit()

    def _fit_model(self, kind: MachineKind, is_cycling: bool) -> Model:
        clips = self._clips[kind][_POOL_SIZE:]
        if is_cycling:
            clips += self._simulate_pool(kind, Condition(is_running=False))
        return fit(clips, sample_rate=SAMPLE_RATE)

    def _simulate_pool(self, kind: MachineKind, condition: Condition) -> list[FloatArray]:
        return [condition.apply_to_clip(clip, self._rng) for clip in self._clips[kind][:_POOL_SIZE]]

    def _score_pool(
        self, model: Model, kind: MachineKind, condition: Condition
    ) -> list[ScoredWindow]:
        sources = find_sources(self._simulate_pool(kind, condition), SAMPLE_RATE)
        pool = list(model.score_windows(model.extract_sources(sources)))
        # One window stands for many, whose mean spectrum is what the history would store.
        spectra_db = [item.spectrum_db for item in pool if item.spectrum_db is not None]
        mean_db = np.mean(spectra_db, axis=0) if spectra_db else None
        return [
            replace(item, row=replace(item.row, file="simulated"), spectrum_db=mean_db)
            for item in pool
        ]

    def _save_clips(self, paths: list[Path], kind: MachineKind, condition: Condition) -> None:
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        for path, clip in zip(paths, self._simulate_pool(kind, condition), strict=False):
            soundfile.write(path, clip, SAMPLE_RATE)
