"""Simulated machines whose condition depends on the time, and a live source of their sound."""

import time
from dataclasses import dataclass
from itertools import count

import numpy as np

from oddhum.audio.options import ReadOptions
from oddhum.audio.simulation import BEARING_HZ, WHINE_HZ, MachineKind, simulate_clip
from oddhum.audio.windows import Window
from oddhum.features.extractor import FeatureExtractor
from oddhum.monitor.sources.protocol import IDLE_SECONDS, WindowStream
from oddhum.service.storage.history import DAY_SECONDS, HOUR_SECONDS
from oddhum.support.types import FloatArray

SAMPLE_RATE, WINDOW_SECONDS = 16_000, 4.0
_RUNNING_HOURS, _FIRST_STOP_HOURS, _ROOM_NOISE_RMS = 0.7, 0.03, 3e-4
_WEAR_SECONDS, _WEAR_STEP_COUNT, _MAX_WEAR_AMPLITUDE = 10 * DAY_SECONDS, 8, 2.1e-3
_RESONANCE_HZ, _DECAY_SECONDS = 4200, 0.002


@dataclass(frozen=True)
class Condition:
    """The amplitudes of a bearing defect's impacts and of a faint tone, relative to full scale."""

    is_running: bool = True
    impact_amplitude: float = 0.0
    tone_amplitude: float = 0.0

    def apply_to_clip(self, healthy_clip: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return the mono float32 sound of the machine in this condition."""
        if not self.is_running:
            return _ROOM_NOISE_RMS * rng.standard_normal(len(healthy_clip), np.float32)
        seconds = np.arange(len(healthy_clip), dtype=np.float32) / SAMPLE_RATE
        since_impact = seconds % (1 / BEARING_HZ)
        impacts = np.exp(-since_impact / _DECAY_SECONDS)
        impacts *= np.sin(2 * np.pi * _RESONANCE_HZ * since_impact)
        tone = np.sin(2 * np.pi * WHINE_HZ * seconds)
        samples: FloatArray = self.impact_amplitude * impacts + self.tone_amplitude * tone
        return healthy_clip + samples


@dataclass(frozen=True)
class SimulatedMachine:
    """A machine and its schedule.

    Attributes:
        fault_hours: The start and end of its impacts, in hours after the demo starts.
        is_cycling: It stops for a part of every hour.
        is_wearing: It has had a growing tone for ten days.
        has_model: If not, it has no history and begins by learning.
    """

    name: str
    kind: MachineKind
    impact_amplitude: float = 0.0
    fault_hours: tuple[float, float] = (0, 0)
    is_cycling: bool = False
    is_wearing: bool = False
    has_model: bool = True

    def get_condition(self, offset_seconds: float) -> Condition:
        """Return the condition `offset_seconds` after the demo starts."""
        hours = offset_seconds / HOUR_SECONDS
        wear = min(max(1 + offset_seconds / _WEAR_SECONDS, 0), 1) ** 0.5 * self.is_wearing
        has_fault = self.fault_hours[0] <= hours < self.fault_hours[1]
        return Condition(
            is_running=not self.is_cycling or (_FIRST_STOP_HOURS - hours) % 1 < _RUNNING_HOURS,
            impact_amplitude=self.impact_amplitude * has_fault,
            tone_amplitude=_MAX_WEAR_AMPLITUDE * round(wear * _WEAR_STEP_COUNT) / _WEAR_STEP_COUNT,
        )


MACHINES = (
    SimulatedMachine("Feed pump", "steady", impact_amplitude=0.08, fault_hours=(-5.2, np.inf)),
    SimulatedMachine("Exhaust fan", "steady", is_wearing=True),
    SimulatedMachine("Air compressor", "steady", is_cycling=True),
    SimulatedMachine("Press slide", "cyclic", impact_amplitude=0.012, fault_hours=(-110, -101)),
    SimulatedMachine("Conveyor drive", "steady"),
    SimulatedMachine("Cooling tower", "steady", has_model=False),
)


@dataclass(frozen=True)
class SimulatedSource:
    """A `LiveSource` that yields a window at once, and then in real time."""

    machine: SimulatedMachine
    demo_started_at: float

    def infer_extractor(
        self, options: ReadOptions, window_seconds: float | None
    ) -> FeatureExtractor:
        return FeatureExtractor(SAMPLE_RATE, WINDOW_SECONDS)

    def iterate_windows(self, extractor: FeatureExtractor) -> WindowStream:
        rng, started_at = np.random.default_rng(), time.monotonic()
        for start in count(0, WINDOW_SECONDS):
            while time.monotonic() < started_at + start:
                time.sleep(IDLE_SECONDS)
                yield None
            condition = self.machine.get_condition(time.time() - self.demo_started_at)
            healthy_clip = simulate_clip(self.machine.kind, rng, seconds=WINDOW_SECONDS)
            samples = condition.apply_to_clip(healthy_clip, rng)
            yield Window("simulated", start, samples[None], SAMPLE_RATE)
            yield None

    def close(self) -> None:
        pass
