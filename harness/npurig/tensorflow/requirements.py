"""Importing this checks that Keras 3 is there, and runs on TensorFlow."""

from importlib.util import find_spec

from npurig.device.errors import RigError


class _MissingError(RigError, ModuleNotFoundError):
    """Also what `pytest.importorskip` skips on."""


if not (find_spec("tensorflow") and find_spec("keras")):
    raise _MissingError("npurig.tensorflow needs TensorFlow: pip install 'npurig[tensorflow]'")

import keras  # noqa: E402

if int(keras.__version__.partition(".")[0]) < 3:
    raise _MissingError(f"npurig.tensorflow needs Keras 3 and TensorFlow 2.16 or later, not Keras {keras.__version__}")
if keras.backend.backend() != "tensorflow":
    raise _MissingError(f"Keras runs on {keras.backend.backend()}. Set KERAS_BACKEND=tensorflow for npurig.tensorflow")
