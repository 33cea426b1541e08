"""A status that npurig chooses by itself is never presented as CANN's."""

import pytest

import npurig
from npurig.device import commands
from npurig.runtime.device import Device

OWN = {
    "stream": lambda device: device.execute(commands.Synchronize(3)),
    "default-stream": lambda device: device.default_stream.destroy(),
    "event": lambda device: device.execute(commands.SynchronizeEvent(3)),
    "model-id": lambda device: device.execute(commands.UnloadModel(5)),
    "model-file": lambda device: device.load_model(bytes(300)),
}


@pytest.fixture(params=["emulator", "cann"])
def device(request, in_process):
    with Device(in_process()) if request.param == "cann" else npurig.open_device("emulator") as opened:
        yield opened


@pytest.mark.parametrize("misuse", OWN.values(), ids=OWN)
def test_a_refusal_of_npurig_s_says_so_and_names_no_function_of_cann_s(device, misuse):
    with pytest.raises(npurig.AclError, match="npurig's own status, not CANN's") as refusal:
        misuse(device)
    assert refusal.value.own
    assert not refusal.value.call.startswith("acl")


def test_cann_s_status_is_explained(device):
    with pytest.raises(npurig.AclError, match=r"aclrtMalloc failed with 100000 \(invalid argument") as refusal:
        device.allocate(0)
    assert not refusal.value.own


def test_a_null_and_a_missing_symbol_come_with_no_status_of_cann_s(in_process, copy_of):
    root = copy_of()
    (root / "lib64/libopapi_nn.so").write_bytes((root / "lib64/libacl_mdl.so").read_bytes())
    watcher = in_process(root=root, faults="500000 aclmdlCreateDataset")
    with Device(watcher):
        acl = watcher.backend._acl
        for call in (acl.aclmdlCreateDataset, lambda: acl.operator("aclnnAdd", ())):
            with pytest.raises(npurig.AclError, match="npurig's own status"):
                call()
