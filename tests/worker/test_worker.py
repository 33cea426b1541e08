import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pytest

import npurig
from npurig.device import commands
from npurig.device.lockstep import Lockstep
from npurig.runtime.worker import Card, Pool, call_isolated, open_cards
from npurig.runtime.worker.process import Process
from npurig_emulator import Emulator

MIB = 1 << 20
TRIPLE = npurig.Operator("triple", "f(aclTensor *x, aclTensor *y)", outputs={"y": "x"}, body=lambda x: 3 * x)


def one_test(backend):
    return npurig.Device(backend, keep_backend=True)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def card(planted, tmp_path):
    with closing(open_cards(planted.host(tmp_path))[0]) as backend:
        yield backend


def test_data_errors_and_users_operators_cross_and_the_process_is_kept(planted, tmp_path, card, rng):
    for size in (0, 1, 32768, 32769, 4 * MIB, 8 * MIB + 1, 13 * MIB):
        with one_test(Lockstep(card, Emulator())) as device:
            array = rng.integers(0, 80, size, np.uint8)
            result = device.call(TRIPLE, array)
            npurig.assert_close(result, 3 * array, rule="exact")
            assert result.flags.writeable
    with one_test(card) as device:
        with pytest.raises(npurig.Finding, match="out-of-bounds"):
            device.ops.embedding(np.ones((1, 1), np.float32), np.array([1]))
        with pytest.raises(npurig.RigError, match="KeyError: 'oops'"):
            device.allocate(1, label="bug")
    assert len(planted.holders(tmp_path)) == 1


@pytest.mark.parametrize("in_lockstep", [False, True])
@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ("507015", "AI Core fault"),
        ("hang", "it hung: no answer came within 3 s"),
        ("segfault", "(?s)SIGSEGV.*planted_card"),
    ],
)
def test_a_failure_is_blamed_once_and_the_next_test_has_a_new_process(
    planted, tmp_path, card, monkeypatch, failure, cause, in_lockstep
):
    monkeypatch.setenv("NPURIG_TIMEOUT", "3")
    backend = Lockstep(card, Emulator()) if in_lockstep else card
    with one_test(backend) as device:
        earlier = device.tensor([1])
        with pytest.raises(npurig.AclError, match=cause):
            device.empty(1, "int8", label=failure)
        with pytest.raises(npurig.RigError, match=cause):
            earlier.read()
        earlier.free()
    with one_test(backend) as device:
        assert device.tensor([2]).read() == 2
    assert [planted.is_running(pid) for pid in planted.holders(tmp_path)] == [False, True]


def test_a_card_that_fails_its_probe_is_retired_and_tests_move_then_block(planted, tmp_path):
    with closing(open_cards(planted.host(tmp_path, cards=2))[0]) as backend:
        with one_test(backend) as device, pytest.raises(npurig.DeviceLostError):
            device.allocate(1, label="segfault")
        (tmp_path / "sick-4").touch()
        with one_test(backend) as device:
            assert device.tensor([2]).read() == 2
        (alarm,) = device.outcome.alarms
        assert alarm.startswith("card 4 is retired")
        assert alarm.endswith("it failed its health probe: a copy came back changed")
        with one_test(backend) as device, pytest.raises(npurig.AclError, match="multi-bit ECC"):
            device.allocate(1, label="507054")
        with pytest.raises(npurig.BackendUnavailableError, match=r"(?s)^blocked.*card 4 is retired.*card 5 .*ECC"):
            one_test(backend)
        os.utime(tmp_path / "locks/planted-5.retired", (0, time.time() - 3601))
        one_test(backend).close()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_or_killed_parent_leaves_nothing_behind(planted, tmp_path, ending):
    script = (
        "import npurig, planted_card, signal, sys; from npurig.runtime.worker import open_cards\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "with npurig.Device(open_cards(planted_card.host(sys.argv[1]))[0]) as device: device.allocate(1, label='hang')"
    )
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], stderr=subprocess.DEVNULL) as parent:
        wait_until((tmp_path / "hanging").exists)
        (worker,) = planted.holders(tmp_path)
        shared = [line for line in Path(f"/proc/{worker}/maps").read_text().splitlines() if " rw-s " in line]
        parent.send_signal(ending)
    wait_until(lambda: not planted.is_running(worker))
    assert shared
    assert all(line.endswith("(deleted)") for line in shared)  # it has no name, so it goes with its processes
    pool = Pool("planted", [Card(4, 0)])
    assert pool.acquire(1) == [Card(4, 0)]
    pool.release()


def test_leases_are_all_or_none_by_physical_id_and_have_a_deadline(planted, monkeypatch):
    monkeypatch.setenv("NPURIG_LEASE_TIMEOUT", "0.2")
    container, whole_host = Pool("p", [Card(5, 0)]), Pool("p", [Card(4, 4), Card(5, 5)])
    container.acquire(1)
    with pytest.raises(npurig.BackendUnavailableError, match=r"2 of the cards 4, 5 did not come free within 0\.2 s"):
        whole_host.acquire(2)
    other = Pool("p", [Card(4, 0)])
    assert other.acquire(1) == [Card(4, 0)]
    container.release()
    other.release()
    assert whole_host.acquire(2) == [Card(4, 4), Card(5, 5)]
    whole_host.release()


def test_an_idle_holder_hands_its_card_to_a_group_that_waits(planted, tmp_path):
    host = planted.host(tmp_path, cards=2)
    (single,), pair = open_cards(host), open_cards(host, 2)
    with closing(single), closing(pair[0]), closing(pair[1]):
        one_test(single).close()
        with one_test(pair[0]) as first, one_test(pair[1]) as second:
            assert (first.tensor([1]).read(), second.tensor([2]).read()) == (1, 2)
    assert (len(planted.holders(tmp_path, 4)), len(planted.holders(tmp_path, 5))) == (2, 1)
    assert not (tmp_path / "shared-at-once").exists()


def test_a_card_that_closes_badly_is_handed_on_with_its_whole_group(planted, tmp_path):
    host = planted.host(tmp_path, cards=2)
    pairs = open_cards(host, 2), open_cards(host, 2)
    (tmp_path / "stuck").touch()
    for first, second in (*pairs, pairs[0]):
        with one_test(first), one_test(second) as device:
            assert device.tensor([1]).read() == 1
    assert not (tmp_path / "shared-at-once").exists()
    pairs[0][0].close()
    with pytest.raises(npurig.AclError, match="aclrtResetDevice"):
        pairs[0][1].close()
    assert not any(planted.is_running(pid) for card in (4, 5) for pid in planted.holders(tmp_path, card))
    for backend in pairs[1]:
        backend.close()


def test_a_process_that_dies_between_tests_fails_none(planted, tmp_path, card):
    one_test(card).close()
    (worker,) = planted.holders(tmp_path)
    os.kill(worker, signal.SIGKILL)
    os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)
    with one_test(card) as device:
        assert device.tensor([2]).read() == 2


def test_an_isolated_call_has_its_own_environment():
    assert (
        call_isolated("os:getenv", "ONLY_THERE", environment={**os.environ, "ONLY_THERE": "yes"}, timeout=60) == "yes"
    )


@pytest.mark.parametrize("text", ["soon", "0", "nan", "inf"])
def test_a_bad_timeout_is_refused(card, monkeypatch, text):
    monkeypatch.setenv("NPURIG_TIMEOUT", text)
    with pytest.raises(npurig.InputError, match=f"NPURIG_TIMEOUT is '{text}'"):
        one_test(card)


@pytest.mark.parametrize(("route", "seconds"), [("aclnn", 7), ("graph", 300)])
def test_an_operator_that_ge_compiles_first_gets_the_time_to_compile(planted, tmp_path, monkeypatch, route, seconds):
    monkeypatch.setenv("NPURIG_TIMEOUT", "7")
    deadlines = []
    with closing(open_cards(planted.host(tmp_path))[0]) as backend, one_test(backend), monkeypatch.context() as patch:
        patch.setattr(Process, "ask", lambda self, message, *, doing, timeout: deadlines.append(timeout))
        backend.execute(commands.CallOperator(msgspec.structs.replace(TRIPLE._definition, route=route), ()))
    assert deadlines == [seconds]
