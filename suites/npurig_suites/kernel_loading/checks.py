"""Expectations and skips that several files share."""

import pytest

import npurig

UB_KIB = {"950": 248, "910B": 192, "910_93": 192, "310P": 256, "310B": 248}


def finding(kind, match=""):
    return pytest.raises(npurig.Finding, match=f"(^| ){kind}: .*{match}")


def refusal(code, match=None):
    """Expect the status `code`, as in `with refusal(107000):`."""
    return pytest.raises(npurig.AclError, match=f"failed with {code} (?s:.*){match or ''}")


def kinds(model_or_binary):
    return [problem.kind for problem in model_or_binary.problems]


def check_kernel_loads(device, binary):
    """On its own chip every function is found, by name and by key. On any other it is refused."""
    assert binary.problems == ()
    if not binary.runs_on(device.chip):
        with pytest.raises(npurig.UnsupportedError, match=device.chip.name):
            device.load_binary(binary)
        return
    module = device.load_binary(binary)
    for function in binary.functions:
        module.function(function.name)
        if function.tiling_key is not None:
            module.function(function.tiling_key)
    with refusal(107000):
        module.function("no_such_function")
    module.unload()


def skip_on_a_card(device):
    if device.info.runs_machine_code:
        pytest.skip("the suite's own binaries and models have no instructions, and would fault a card")


def skip_on_another_chip(device, model):
    if not model.runs_on(device.chip):
        pytest.skip(f"the model is for {model.soc}, and this is {device.chip.name}")
