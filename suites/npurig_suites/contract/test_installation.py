"""Assumptions about CANN's installation and the host, most of them as `npurig doctor` finds them."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import npurig
from npurig_suites.atc import SHAPE, compile_add_model
from npurig_suites.embedding.operators import numbered

pytestmark = pytest.mark.npu_assumption

MAY_FAULT = "NPURIG_FAULT_A_CARD"
TIMED_OUT = "507014|507034|507046|507048"  # on a core of either kind, a stream, or a mixed task
SPIN = """#include "kernel_operator.h"
extern "C" __global__ __vector__ void spin(__gm__ volatile int32_t* flag) { while (flag[0] != 12345) {} }"""


@functools.cache
def examine(backend, chip):
    command = [sys.executable, "-m", "npurig", "doctor", "--json", f"--device={backend}"]
    if backend in ("simulator", "loopback"):
        command.append(f"--soc={chip}")
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


@pytest.fixture
def doctor(device):
    """Its checks, by subject."""
    device.close()  # the doctor leases each card itself
    done = examine(device.info.name, device.chip.name)
    if "Invalid value for '--device'" in done.stderr:
        pytest.skip("this backend has no installation of CANN to examine")
    assert done.stdout, done.stderr
    return {check["subject"]: check for check in json.loads(done.stdout)}


def test_the_table_matches_the_installed_headers(doctor):
    if doctor["ABI"]["status"] == "note":
        pytest.skip(doctor["ABI"]["detail"])
    assert doctor["ABI"]["status"] == "ok", doctor["ABI"]["detail"]


def test_the_libraries_load_and_name_the_chip_before_a_card_is_opened(doctor):
    assert doctor["cards"]["status"] == "ok", doctor["cards"]["detail"]


def test_a_physical_id_is_the_number_of_a_device_file(device, doctor):
    files = {int(path.name.removeprefix("davinci")) for path in Path("/dev").glob("davinci[0-9]*")}
    if not device.info.hardware or files == set(range(len(files))):
        pytest.skip("needs device files that are not numbered from 0, as in a container that was given card 1 alone")
    cards = {int(subject.removeprefix("card ")) for subject in doctor if subject.startswith("card ")}
    assert cards
    assert cards <= files


def test_a_card_opens_whichever_safeguards_its_chip_lacks(device):
    """Opening asks for a kernel timeout and for stop-on-failure, and goes on only if they are granted or get 207000."""
    assert device.tensor([7]).read().tolist() == [7]


@pytest.mark.npu_needs("hash-table-operators")
def test_hash_table_operators_run_as_graphs(device):
    table = numbered(device, 8)
    assert table.lookup([42]).item() == 0x6F8F913E % 8  # the key's MurmurHash3
    assert list(table.places()) == [42]


def test_a_model_runs_from_memory_that_was_freed_after_loading(device, rng, tmp_path):
    model = device.load_model(compile_add_model(device, tmp_path))
    left, right = rng.integers(-99, 99, (2, *SHAPE)).astype(np.float16)
    npurig.assert_close(model.run(left, right), left + right, rule="exact")


def test_a_stuck_kernel_times_out_and_frees_its_card(device, monkeypatch):
    if not device.info.hardware or os.environ.get(MAY_FAULT) != "1":
        pytest.skip(f"it faults a card: set {MAY_FAULT}=1 on one that nobody else is using")
    device.close()
    monkeypatch.setenv("NPURIG_TIMEOUT", "20")
    with pytest.raises(npurig.DeviceFaultError, match=TIMED_OUT), npurig.open_device(lockstep=False) as stuck:
        stuck.load(stuck.compile(SPIN)).run("spin", stuck.tensor([0]))
    with npurig.open_device() as following:
        assert following.tensor([1]).read() == 1
