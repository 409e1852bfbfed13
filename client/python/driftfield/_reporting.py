"""Warnings and progress bars."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from .errors import DriftfieldWarning

Progress: TypeAlias = Callable[[str, float], None]
"""Called with the stage of the work, and the fraction completed, from 0 to 1."""

_BAR_DELAY_SECONDS = 0.5  # Shorter calls show no bar.


def warn(message: str) -> None:
    """Issues a DriftfieldWarning, attributed to the first stack frame outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DriftfieldWarning, stacklevel=level)


@contextmanager
def open_progress_reporter(setting: bool | Progress | None) -> Iterator[Progress]:
    """Yields the callback for one call. None shows a bar in a terminal or a notebook."""
    if callable(setting):
        yield setting
        return
    start = time.monotonic()
    bar: Any = None

    def update_bar(stage: str, fraction: float) -> None:
        nonlocal bar
        if setting is False or (setting is None and time.monotonic() - start < _BAR_DELAY_SECONDS):
            return
        if bar is None:
            from tqdm import tqdm  # Slow to import, and most calls never get here.

            bar = tqdm(
                desc=stage,
                total=1,
                leave=False,
                disable=False if setting or "ipykernel" in sys.modules else None,
                bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}",
                miniters=0,
            )
        bar.set_description_str(stage, refresh=False)
        bar.update(fraction - bar.n)

    try:
        yield update_bar
    finally:
        if bar is not None:
            bar.close()
