"""The one place that reads the time."""

import time


def system_clock() -> int:
    return time.time_ns() // 1_000_000
