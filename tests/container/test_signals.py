"""What the host does when it is told to stop, against a stand-in for the engine's client."""

import os
import signal
import threading
from contextlib import nullcontext
from unittest.mock import MagicMock

from click.testing import CliRunner

from npurig.cli import main
from npurig.container import run


def test_sigterm_stops_and_removes_the_container_and_leaves_a_red_report(work, monkeypatch):
    client, stopped = MagicMock(), threading.Event()

    def output():
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGTERM)).start()
        stopped.wait(60)
        yield b"stopping", None

    container = client.containers.create.return_value
    container.attach.return_value = output()
    container.kill.side_effect = lambda _: stopped.set()
    container.wait.return_value = {"StatusCode": 2}
    monkeypatch.setattr(run, "connect", lambda: nullcontext(client))
    monkeypatch.setattr(run, "_add_account", lambda *_: None)
    assert CliRunner().invoke(main, ["container", "run", "--report=out"]).exit_code != 0
    client.api.remove_container.assert_called_once()
    page = (work / "out/index.html").read_text("utf-8")
    assert ("The run failed" in page, "it was interrupted by SIGTERM" in page) == (True, True)
