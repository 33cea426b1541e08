import pytest

import npurig


@pytest.fixture
def run():
    """Compiles text whose kernel is `k`, and launches it on the emulator."""

    def launch(source, *arguments, entry="k", blocks=1, soc="950", **settings):
        with npurig.open_device("emulator", soc=soc) as device:
            program = device.compile(source, name="k.asc", entries=[entry], **settings)
            return device.load(program).run(entry, *arguments, blocks=blocks)

    return launch
