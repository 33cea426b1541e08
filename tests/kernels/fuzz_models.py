"""Damage models under a 1 GB cap, and print what became of them: `fuzz_models.py TRIALS MODEL...`."""

import json
import random
import resource
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

import npurig
from npurig.kernels import describe_model, read_model


def damaged(data, rng, trials):
    try:
        # Most of a model is weights, where a flip shows nothing, so each partition gets its share.
        spans = [(each.data.offset, each.data.size) for each in read_model(data).root.partitions if each.data.size]
    except npurig.RigError:
        spans = []
    for _ in range(trials):
        yield data[: rng.randrange(len(data))]
        for start, size in [(0, 400), *spans]:
            flipped = bytearray(data)
            flipped[start + rng.randrange(size)] ^= rng.choice([1 << rng.randrange(8), rng.randrange(1, 256)])
            yield bytes(flipped)


def outcome(data, soc):
    try:
        model = read_model(data)
        json.dumps(describe_model(model))
        with npurig.open_device(soc=soc) as device:
            loaded = device.load_model(model)
            loaded.run(*(np.ones(port.shape, port.dtype) for port in loaded.inputs))
    except npurig.RigError as error:
        return type(error).__name__
    return "ran"


def main(trials, *paths):
    resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
    outcomes, slowest = Counter(), 0
    for path in map(Path, paths):
        data, soc = path.read_bytes(), "Ascend910" if "_910" in path.name else "Ascend310"
        outcome(data, soc)  # imports are not timed
        for variant in damaged(data, random.Random(path.name), int(trials)):
            start = time.process_time()
            outcomes[outcome(variant, soc)] += 1
            slowest = max(slowest, time.process_time() - start)
    print(json.dumps({"outcomes": outcomes, "slowest": slowest}))


if __name__ == "__main__":
    main(*sys.argv[1:])
