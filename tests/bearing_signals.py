"""Simulated vibration of a machine with a rolling bearing, with or without a defect."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

# Ball count, ball diameter, pitch diameter and contact angle.
GEOMETRIES = ((9, 7.94, 39.04, 0), (8, 6.75, 28.5, 0), (13, 3.5, 25.6, 0), (16, 8.4, 71.5, 15.17))


@dataclass(frozen=True)
class SimulatedVibration:
    """`shaft_rpm` is the stated speed, which is up to 1% off the true one."""

    samples: np.ndarray
    sample_rate: int
    shaft_rpm: float
    bearing: tuple


def simulate_vibration(seed, defect=None, *, snr_db=0.0, bearing=None, revolution_count=None):
    """Draw a machine at random. `snr_db` is the defect's power relative to the broadband noise."""
    rng = np.random.default_rng(seed)
    sample_rate = int(rng.choice([12_000, 16_000, 25_600]))
    shaft_hz = rng.uniform(12, 60)
    bearing = bearing or GEOMETRIES[rng.integers(len(GEOMETRIES))]
    revolution_count = revolution_count or rng.choice([20, 50, 150, 300])
    seconds = np.arange(round(revolution_count / shaft_hz * sample_rate)) / sample_rate
    speed_variation = rng.uniform(0, 0.002) * np.sin(rng.uniform(0.5, 3) * seconds)
    revolutions = np.cumsum(shaft_hz * (1 + speed_variation)) / sample_rate

    samples = _simulate_healthy_machine(rng, revolutions, shaft_hz, sample_rate)
    if defect:
        impacts = _filter_by_resonance(rng, _simulate_defect(rng, revolutions, bearing, defect))
        samples += 10 ** (snr_db / 20) * impacts / impacts.std()
    stated_rpm = 60 * shaft_hz * rng.uniform(0.99, 1.01)
    return SimulatedVibration(samples.astype(np.float32), sample_rate, stated_rpm, bearing)


def _simulate_healthy_machine(rng, revolutions, shaft_hz, sample_rate):
    """Noise, shaft harmonics and mains hum, and at random: a gear pair, blades and impacts."""
    size, angle = len(revolutions), 2 * np.pi * revolutions

    def create_tone(phase):
        return np.cos(phase + rng.uniform(0, 2 * np.pi))

    samples = signal.lfilter([1], [1, -rng.uniform(0, 0.9)], rng.normal(size=size))
    samples /= samples.std()
    if rng.random() < 0.5:  # flow noise, modulated at the blade-pass frequency
        samples *= np.exp(rng.uniform(0.1, 0.8) * create_tone(rng.integers(2, 12) * angle))
    if rng.random() < 0.3:  # a fluctuating load
        load = signal.lfilter([1], [1, 20 / sample_rate - 1], rng.normal(size=size))
        samples *= np.exp(0.4 * load / load.std())
    samples /= samples.std()
    for harmonic in range(1, 9):
        samples += rng.uniform(0, 5) / harmonic * create_tone(harmonic * angle)
    mains_phase = 2 * np.pi * rng.choice([50, 60]) * np.arange(size) / sample_rate
    samples += rng.uniform(0, 1) * (create_tone(mains_phase) + create_tone(2 * mains_phase))
    if rng.random() < 0.7:  # gear mesh, modulated by both shafts
        tooth_count, mating_tooth_count = rng.integers(17, 60, size=2)
        mating_angle = angle * tooth_count / mating_tooth_count
        modulation = 1 + sum(
            rng.uniform(0, 0.4) / harmonic * create_tone(harmonic * shaft_angle)
            for shaft_angle in (angle, mating_angle)
            for harmonic in range(1, 5)
        )
        for harmonic in range(1, 4):
            if harmonic * tooth_count * shaft_hz < 0.4 * sample_rate:
                mesh = create_tone(harmonic * tooth_count * angle)
                samples += rng.uniform(0, 6) * modulation * mesh
    if rng.random() < 0.3:  # one impact per revolution, as from a coupling
        impacts = _filter_by_resonance(rng, np.diff(np.floor(revolutions), prepend=0))
        samples += rng.uniform(0.2, 2) * impacts / impacts.std()
    if rng.random() < 0.6:  # impacts at random times
        impulses = np.zeros(size)
        indices = rng.integers(size, size=rng.integers(1, 2 + 30 * size // sample_rate))
        impulses[indices] = rng.lognormal(2.5, 1, len(indices))
        samples += _filter_by_resonance(rng, impulses)
    return samples


def _simulate_defect(rng, revolutions, bearing, defect):
    """Return impulses from the rolling motion, with slip, jitter and load-zone modulation."""
    ball_count, ball_diameter, pitch_diameter, contact_angle_degrees = bearing
    contact_offset = ball_diameter * np.cos(np.radians(contact_angle_degrees))
    inner_diameter, outer_diameter = (
        pitch_diameter - contact_offset,
        pitch_diameter + contact_offset,
    )
    cage = revolutions * inner_diameter / (2 * pitch_diameter) * rng.uniform(0.99, 1.005)
    impact_phase, load_zone_phase = {
        "outer_race": (ball_count * cage, 0 * cage),
        "inner_race": (ball_count * (revolutions - cage), revolutions),
        "ball": (2 * cage * outer_diameter / ball_diameter, cage),
        "cage": (cage, 0 * cage),
    }[defect]
    intervals = rng.normal(1, 0.005, int(0.99 * impact_phase[-1]) - 1)
    indices = np.searchsorted(impact_phase[:-1], np.cumsum(intervals))
    impulses = np.zeros(len(revolutions))
    load = 1 + 0.8 * np.cos(2 * np.pi * load_zone_phase[indices])
    impulses[indices] = load * rng.uniform(0.7, 1.3, len(indices))
    if defect == "ball":
        impulses[indices[::2]] *= rng.uniform(0.6, 1)  # the inner race is farther from the sensor
    return impulses


def _filter_by_resonance(rng, impulses):
    radius, angle = rng.uniform(0.88, 0.96), np.pi * rng.uniform(0.25, 0.85)
    return signal.lfilter([1], [1, -2 * radius * np.cos(angle), radius**2], impulses)
