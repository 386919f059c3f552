"""The diagnosis of one recording."""

from dataclasses import dataclass, field

from oddhum.diagnosis.matching import SpectralLine
from oddhum.diagnosis.spectrum import Spectrum
from oddhum.features.kinematics import Defect


@dataclass(frozen=True)
class Diagnosis:
    """The defect that a recording shows, if any, with the evidence.

    Attributes:
        file: The recording.
        defect: None if no defect was found, or if `error` is set.
        reason: The evidence, as text.
        error: Why the recording could not be analyzed, or None.
        channel: The name of the channel with the best evidence.
        shaft_rpm: The measured speed, or the stated one if no shaft harmonic is visible.
        frequency_hz: The measured impact frequency of the defect.
        expected_hz: Its impact frequency from the geometry, at `shaft_rpm`.
        band_low_hz: The lower edge of the demodulation band.
        band_high_hz: The upper edge of the demodulation band.
        lines: The defect's significant harmonics and sidebands.
        envelope_spectrum: The envelope spectrum of the demodulation band.
    """

    file: str
    defect: Defect | None = None
    reason: str = ""
    error: str | None = None
    channel: str | None = None
    shaft_rpm: float | None = None
    frequency_hz: float | None = None
    expected_hz: float | None = None
    band_low_hz: float | None = None
    band_high_hz: float | None = None
    lines: tuple[SpectralLine, ...] = ()
    envelope_spectrum: Spectrum | None = field(default=None, repr=False, compare=False)
