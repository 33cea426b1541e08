"""The variables that a profile sets."""

import os

import pytest


def set_unless_set(patch: pytest.MonkeyPatch, variables: dict[str, str]) -> None:
    for name, value in variables.items():
        # To npurig an empty variable is unset. To CANN an empty list of cards hides them all.
        if name not in os.environ or (name.startswith("NPURIG_") and not os.environ[name]):
            patch.setenv(name, value)
