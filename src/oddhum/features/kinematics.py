"""Shaft and bearing defect frequencies, for a rotating inner race and a fixed outer race."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from oddhum.support.errors import InputError

# Rolling elements slip, so measured defect frequencies differ from the formulas by 1 to 2%.
SLIP_TOLERANCE = 0.02
MAX_BALL_COUNT = 500
_MAX_SHAFT_HARMONIC, _MAX_DEFECT_HARMONIC = 10, 3
_GEOMETRY_SYNTAX = "BALL_COUNT,BALL_DIAMETER,PITCH_DIAMETER[,CONTACT_ANGLE_DEGREES]"


class Defect(StrEnum):
    """The location of a localized bearing defect."""

    OUTER_RACE = "outer_race"
    INNER_RACE = "inner_race"
    BALL = "ball"
    CAGE = "cage"

    @property
    def display_name(self) -> str:
        return self.replace("_", " ")

    @property
    def symbol(self) -> str:
        """The conventional abbreviation of this defect's impact frequency."""
        return _SYMBOLS[self]


_SYMBOLS = frozendict(zip(Defect, ("BPFO", "BPFI", "2×BSF", "FTF"), strict=True))


@dataclass(frozen=True)
class BearingGeometry:
    """One row of balls or rollers. Both diameters are in the same, arbitrary unit."""

    ball_count: int
    ball_diameter: float
    pitch_diameter: float
    contact_angle_degrees: float = 0.0

    def __post_init__(self) -> None:
        if not 3 <= self.ball_count <= MAX_BALL_COUNT:
            raise InputError(
                f"bearing: ball_count must be from 3 to {MAX_BALL_COUNT}, got {self.ball_count}"
            )
        if not 0 < self.ball_diameter < self.pitch_diameter < math.inf:
            raise InputError(
                "bearing: expected 0 < ball_diameter < pitch_diameter, "
                f"got {self.ball_diameter:g} and {self.pitch_diameter:g}"
            )
        if not 0 <= self.contact_angle_degrees <= 90:
            raise InputError(
                "bearing: contact_angle_degrees must be from 0 to 90, "
                f"got {self.contact_angle_degrees:g}"
            )

    def compute_defect_orders(self) -> dict[Defect, float]:
        """Return each defect's impact frequency as a multiple of the shaft frequency.

        A ball defect strikes both races in each spin, so its impact frequency is 2×BSF.
        """
        diameter_ratio = self.ball_diameter / self.pitch_diameter
        projected_ratio = diameter_ratio * math.cos(math.radians(self.contact_angle_degrees))
        cage_order = (1 - projected_ratio) / 2
        return {
            Defect.OUTER_RACE: self.ball_count * cage_order,
            Defect.INNER_RACE: self.ball_count * (1 - cage_order),
            Defect.BALL: (1 - projected_ratio**2) / diameter_ratio,
            Defect.CAGE: cage_order,
        }


@dataclass(frozen=True)
class Kinematics:
    """A shaft speed and, if known, the geometry of the bearing on that shaft."""

    shaft_rpm: float
    bearing: BearingGeometry | None = None

    def __post_init__(self) -> None:
        if not 0 < self.shaft_rpm < math.inf:
            raise InputError(f"shaft_rpm must be positive and finite, got {self.shaft_rpm:g}")

    @property
    def shaft_hz(self) -> float:
        return self.shaft_rpm / 60

    def compute_defect_frequencies_hz(self) -> dict[Defect, float]:
        """Return each defect's impact frequency; empty without a bearing."""
        orders = self.bearing.compute_defect_orders() if self.bearing else {}
        return {defect: order * self.shaft_hz for defect, order in orders.items()}

    def describe_frequency(self, hz: float, resolution_hz: float) -> str | None:
        """Name the shaft or defect harmonic nearest to a measured frequency.

        Args:
            hz: The measured frequency.
            resolution_hz: The width of the spectral bin that it was measured in.

        Returns:
            Text such as "outer race (BPFO, 107 Hz)" or "1× shaft speed". None if no harmonic is
            within `SLIP_TOLERANCE` plus half a bin, or if the bin also holds another candidate.
        """
        names = {
            harmonic * self.shaft_hz: f"{harmonic}× shaft speed"
            for harmonic in range(1, _MAX_SHAFT_HARMONIC + 1)
        }
        for defect, defect_hz in self.compute_defect_frequencies_hz().items():
            for harmonic in range(1, _MAX_DEFECT_HARMONIC + 1):
                prefix = f"harmonic {harmonic} of " if harmonic > 1 else ""
                name = f"{defect.display_name} ({prefix}{defect.symbol}, {format_hz(hz)})"
                names.setdefault(harmonic * defect_hz, name)
        nearest_hz, second_hz, *_ = sorted(names, key=lambda candidate: abs(candidate - hz))
        is_match = abs(nearest_hz - hz) <= SLIP_TOLERANCE * nearest_hz + resolution_hz / 2
        is_ambiguous = abs(second_hz - hz) <= resolution_hz / 2
        return names[nearest_hz] if is_match and not is_ambiguous else None


def create_kinematics(
    shaft_rpm: float | None, bearing: str | Sequence[float] | BearingGeometry | None
) -> Kinematics | None:
    """Validate the `shaft_rpm` and `bearing` options. Return None if neither is given.

    Raises:
        InputError: A value is invalid, or `bearing` is given without `shaft_rpm`.
    """
    if shaft_rpm is not None:
        return Kinematics(shaft_rpm, None if bearing is None else parse_bearing(bearing))
    if bearing is not None:
        raise InputError("bearing requires shaft_rpm (--shaft-rpm)")
    return None


def parse_bearing(bearing: str | Sequence[float] | BearingGeometry) -> BearingGeometry:
    """Convert three or four numbers, as a sequence or comma-separated text, to a geometry."""
    if isinstance(bearing, BearingGeometry):
        return bearing
    error = InputError(f"bearing must be {_GEOMETRY_SYNTAX}, as in 9,7.94,39.04; got {bearing!r}")
    try:
        values = list(map(float, bearing.split(",") if isinstance(bearing, str) else bearing))
    except TypeError, ValueError:
        raise error from None
    if len(values) not in (3, 4) or not values[0].is_integer():
        raise error
    return BearingGeometry(int(values[0]), *values[1:])


def format_hz(hz: float) -> str:
    """Format a frequency with at least three significant digits."""
    return f"{hz:.0f} Hz" if hz >= 100 else f"{hz:.3g} Hz"
