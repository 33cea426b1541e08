"""A click-through model whose embedding table lives on an Ascend device.

python examples/click_through.py train model.keras --ranks 4
python examples/click_through.py predict model.keras --device loopback
"""

import argparse
import json

import keras
import numpy as np

import npurig
from npurig.tensorflow import HashEmbedding, TableAdamW, gelu, use_device

FIELDS, VALUES = 3, 60  # a user, an advert and a site, with this many of each


def impressions(count, seed):
    """Made-up logs: hashed 64-bit ids, a few of them popular, each with a hidden effect on the odds of a click."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed)
    ids, effects = world.integers(0, 2**63, (FIELDS, VALUES)), world.normal(0, 2, (FIELDS, VALUES))
    chosen = np.arange(FIELDS), rng.zipf(1.2, (count, FIELDS)) % VALUES
    clicks = rng.logistic(size=count) < effects[chosen].sum(axis=1)
    return ids[chosen], clicks.astype(np.float32)


def build_model():
    ids = keras.Input((FIELDS,), dtype="int64")
    rows = HashEmbedding(capacity=512, dim=8)(ids)
    hidden = gelu(keras.layers.Dense(16)(keras.layers.Flatten()(rows)))
    model = keras.Model(ids, keras.layers.Dense(1, activation="sigmoid")(hidden))
    model.compile(TableAdamW(learning_rate=0.02), loss="binary_crossentropy")
    return model


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["train", "predict"])
    parser.add_argument("model", help="the .keras file to write or read")
    parser.add_argument("--device", default="emulator", help="emulator, loopback or cann")
    parser.add_argument("--soc", help="the chip, such as 910B")
    parser.add_argument("--ranks", type=int, default=1, help="over how many ranks the table is sharded")
    options = parser.parse_args(arguments)

    report = {}
    with npurig.open_device(options.device, soc=options.soc) as device, use_device(device, ranks=options.ranks):
        if options.action == "train":
            keras.utils.set_random_seed(0)
            model = build_model()
            history = model.fit(*impressions(1024, seed=1), batch_size=256, epochs=5, shuffle=False, verbose=0)
            report["losses"] = history.history["loss"]
            model.save(options.model)
        else:
            model = keras.saving.load_model(options.model)
        report["table"] = repr(model.layers[1].table)
        report["predictions"] = model.predict(impressions(16, seed=2)[0], verbose=0).ravel().tolist()
    print(json.dumps(report))


if __name__ == "__main__":
    try:
        main()
    except npurig.RigError as error:
        raise SystemExit(str(error)) from None
