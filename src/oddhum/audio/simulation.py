"""Simulated machines in simulated factory noise, for the demo and the tests."""

from typing import Literal

import numpy as np

from oddhum.support.errors import InputError
from oddhum.support.types import FloatArray

type MachineKind = Literal["steady", "cyclic"]
FAULTS: dict[MachineKind, tuple[str, ...]] = {
    "steady": ("whine", "bearing", "unbalance"),
    "cyclic": ("scrape", "rattle", "sticking"),
}
BEARING_HZ, WHINE_HZ = 23.0, 2_350.0
_RMS = 0.02


def simulate_clip(
    machine: MachineKind,
    rng: np.random.Generator,
    *,
    fault: str | None = None,
    severity: float = 1.0,
    seconds: float = 10.0,
    sample_rate: int = 16_000,
    transient_probability: float = 0.0,
) -> FloatArray:
    """Return mono float32 samples of a fan (`steady`) or a slide rail (`cyclic`).

    Args:
        severity: The amplitude of the fault, from 0 to 1. At 1 it is gross, and at 0.2 faint.

    Raises:
        InputError: `fault` is not in `FAULTS[machine]`.
    """
    if fault is not None and fault not in FAULTS[machine]:
        raise InputError(f"fault must be one of {', '.join(FAULTS[machine])}, got {fault!r}")
    generator = _SignalGenerator(
        rng, np.arange(round(seconds * sample_rate)) / sample_rate, sample_rate
    )
    generate_machine = generator.generate_fan if machine == "steady" else generator.generate_slider
    signal = generate_machine(fault, severity)
    samples = (_RMS * (signal + generator.generate_factory_noise())).astype(np.float32)
    if rng.random() < transient_probability:
        return add_transient(
            samples, rng, sample_rate=sample_rate, at_seconds=rng.uniform(0, 0.9 * seconds)
        )
    return samples


def add_transient(
    samples: FloatArray,
    rng: np.random.Generator,
    *,
    sample_rate: int,
    at_seconds: float,
    seconds: float = 0.3,
    above_db: float = 15.0,
) -> FloatArray:
    """Return a copy with a burst of white noise, `above_db` over the clip's RMS level."""
    with_transient = samples.copy()
    burst = with_transient[round(at_seconds * sample_rate) :][: round(seconds * sample_rate)]
    burst += samples.std() * 10 ** (above_db / 20) * rng.standard_normal(len(burst))
    return with_transient


class _SignalGenerator:
    """Generates signals on one time axis, with amplitudes near 1."""

    def __init__(self, rng: np.random.Generator, time: FloatArray, sample_rate: int) -> None:
        self.rng, self.time, self.sample_rate = rng, time, sample_rate
        self.frequencies_hz = np.fft.rfftfreq(len(time), 1 / sample_rate)

    def generate_factory_noise(self) -> FloatArray:
        """Return slowly modulated low-frequency noise with other machines' tones."""
        background = self.generate_noise(
            (1 + self.frequencies_hz / 150) ** -self.rng.uniform(0.7, 1.0)
        )
        modulation = 1 + 0.25 * self.generate_tone(self.rng.uniform(0.05, 0.3))
        background_tones = sum(
            self.rng.uniform(0, 0.2) * self.generate_tone(hz) for hz in self.rng.uniform(80, 900, 2)
        )
        signal: FloatArray = self.rng.uniform(0.6, 1.0) * background * modulation + background_tones
        return signal

    def generate_fan(self, fault: str | None, severity: float) -> FloatArray:
        shaft_hz = 29 * self.rng.uniform(0.99, 1.01)
        blade_tones = sum(
            0.6 / order * self.generate_tone(7 * shaft_hz * order) for order in range(1, 7)
        )
        flow_noise = 0.5 * self.generate_noise(self.compute_resonance_gains(900, 1_500))
        if fault == "whine":
            gains = self.compute_resonance_gains(WHINE_HZ, 120)
            flow_noise += severity * self.generate_noise(gains)
        elif fault == "bearing":
            impact_times = np.arange(self.rng.uniform(0, 0.04), self.time[-1], 1 / BEARING_HZ)
            flow_noise += 3 * severity * self.generate_impacts(impact_times, 4_200, 0.002)
        elif fault == "unbalance":
            flow_noise *= 1 + severity * (4 + 4 * self.generate_tone(shaft_hz))
            flow_noise += 2.5 * severity * self.generate_tone(2 * shaft_hz)
        return flow_noise + blade_tones

    def generate_slider(self, fault: str | None, severity: float) -> FloatArray:
        period = 0.8 * self.rng.uniform(0.98, 1.02)
        impact_times = np.arange(self.rng.uniform(0, period), self.time[-1], period)
        envelope = np.sin(np.pi * (self.time - impact_times[0]) / period) ** 4
        signal: FloatArray = (
            0.5 * envelope * self.generate_noise(self.compute_resonance_gains(1_200, 700))
        )
        if fault == "scrape":
            gains = self.compute_resonance_gains(5_500, 900)
            signal += severity * envelope**3 * self.generate_noise(gains)
        elif fault == "rattle":
            for delay in 0.04, 0.07:
                signal += 5 * severity * self.generate_impacts(impact_times + delay, 5_200, 0.002)
        amplitude = 4 * 0.15**severity if fault == "sticking" else 4
        return signal + amplitude * self.generate_impacts(impact_times, 3_000, 0.004)

    def generate_noise(self, gains: FloatArray) -> FloatArray:
        spectrum = np.fft.rfft(self.rng.standard_normal(len(self.time))) * gains
        noise: FloatArray = np.fft.irfft(spectrum, len(self.time))
        noise /= noise.std()
        return noise

    def compute_resonance_gains(self, center_hz: float, width_hz: float) -> FloatArray:
        return 1 / (1 + ((self.frequencies_hz - center_hz) / width_hz) ** 2)

    def generate_tone(self, hz: float) -> FloatArray:
        tone: FloatArray = np.sin(2 * np.pi * (hz * self.time + self.rng.random()))
        return tone

    def generate_impacts(self, times: FloatArray, hz: float, decay_seconds: float) -> FloatArray:
        """Return the response of a damped resonance to an impulse at each of `times`."""
        elapsed_seconds = np.arange(round(8 * decay_seconds * self.sample_rate)) / self.sample_rate
        impulse_response = np.exp(-elapsed_seconds / decay_seconds) * np.sin(
            2 * np.pi * hz * elapsed_seconds
        )
        signal = np.zeros(len(self.time))
        for start in np.round(times * self.sample_rate).astype(int):
            segment = signal[start : start + len(impulse_response)]
            segment += self.rng.uniform(0.85, 1.15) * impulse_response[: len(segment)]
        return signal
