"""The periods that the charts and exports offer."""

import time
from enum import StrEnum

from oddhum.service.storage.history import DAY_SECONDS, HOUR_SECONDS, MINUTE_SECONDS


class Period(StrEnum):
    """A time range that ends now. Its step sizes bound the size of a chart's data."""

    seconds: int
    step_seconds: int
    spectrum_step_seconds: int

    HOUR = "hour", HOUR_SECONDS, 10, MINUTE_SECONDS
    DAY = "day", DAY_SECONDS, 5 * MINUTE_SECONDS, 10 * MINUTE_SECONDS
    WEEK = "week", 7 * DAY_SECONDS, HOUR_SECONDS, HOUR_SECONDS
    MONTH = "month", 30 * DAY_SECONDS, 4 * HOUR_SECONDS, 4 * HOUR_SECONDS
    YEAR = "year", 365 * DAY_SECONDS, DAY_SECONDS, 2 * DAY_SECONDS

    def __new__(cls, name: str, *seconds: int) -> Period:
        period = str.__new__(cls, name)
        period._value_ = name
        period.seconds, period.step_seconds, period.spectrum_step_seconds = seconds
        return period

    def get_start_time(self) -> float:
        return time.time() - self.seconds
