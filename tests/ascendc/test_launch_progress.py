import io
import threading

import numpy as np
import pytest

import npurig
from npurig_emulator.ascendc import kernel, launch_progress
from npurig_emulator.ascendc.hardware.core import Observer

SOURCE = "__global__ __vector__ void k(__gm__ int* y) { y[16 * AscendC::GetBlockIdx()] = 1; }"


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty, self.is_half_way = lambda: is_terminal, threading.Event()

    def write(self, text):
        if "2 of 4 blocks" in text:
            self.is_half_way.set()
        return super().write(text)


@pytest.mark.parametrize(
    ("is_terminal", "quiet_seconds", "shown"), [(True, 0, True), (False, 0, False), (True, 60, False)]
)
def test_only_a_long_launch_on_a_terminal_shows_progress(run, monkeypatch, is_terminal, quiet_seconds, shown):
    screen = Screen(is_terminal)

    class Slow(Observer):
        def access(self, core, access):
            if core.block == 2:
                screen.is_half_way.wait(30 if shown else 0.3)

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr(kernel, "OBSERVERS", [Slow])
    monkeypatch.setattr(launch_progress, "QUIET_SECONDS", quiet_seconds)
    assert run(SOURCE, npurig.InOut(np.zeros(64, np.int32)), blocks=4).sum() == 4
    assert screen.is_half_way.is_set() if shown else not screen.getvalue()
