"""What the cases on real files and on users' own have in common."""

import pytest

import npurig


def refusal(code, match=None):
    """Expect the status `code`, as in `with refusal(107000):`."""
    return pytest.raises(npurig.AclError, match=f"failed with {code} (?s:.*){match or ''}")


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


def skip_on_another_chip(device, model):
    if not model.runs_on(device.chip):
        pytest.skip(f"the model is for {model.soc}, and this is {device.chip.name}")
