"""What the worker costs: a large round trip against fresh copies, and a small command against a bare pipe."""

import multiprocessing
import os
import tempfile
import timeit

import numpy as np

import npurig
from npurig.runtime.worker import Card, Host, open_cards
from npurig_emulator import Emulator


def echo(connection):
    while (message := connection.recv()) is not None:
        connection.send(message)


def best(ours, peer, number):
    """The two alternate, so that both see the same load."""
    pairs = [(timeit.timeit(ours, number=number), timeit.timeit(peer, number=number)) for _ in range(9)]
    return [min(times) / number for times in zip(*pairs, strict=True)]


def report(what, peer_name, ours, peer, unit, scale):
    print(f"{what}: {ours * scale:.0f} {unit}; {peer_name}: {peer * scale:.0f} {unit}; ratio {ours / peer:.2f}")


def large(device, megabytes):
    array = np.ones(megabytes << 20, np.uint8)

    def round_trip():
        tensor = device.tensor(array)
        tensor.read()
        tensor.free()

    times = best(round_trip, lambda: (array.copy(), array.copy()), 1)
    report(f"{megabytes} MB round trip", "two fresh copies", *times, "ms", 1e3)


def small(device):
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("spawn").Process(target=echo, args=(theirs,))
    child.start()
    times = best(device.synchronize, lambda: (ours.send(0), ours.recv()), 1000)
    report("small command", "bare pipe round trip", *times, "us", 1e6)
    ours.send(None)
    child.join()


def emulator_on(card, settings):
    return Emulator()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NPURIG_LOCK_DIR"] = folder
        host = Host(
            factory="worker:emulator_on",
            settings=None,
            environment=os.environ,
            cards=(Card(0, 0),),
            info=Emulator().info,
        )
        for name, opened in (
            ("an emulator in the worker", lambda: npurig.Device(open_cards(host)[0])),
            ("the CANN backend on loopback", lambda: npurig.open_device("loopback", lockstep=False)),
        ):
            print(name)
            with opened() as device:
                small(device)
                large(device, 26)
                large(device, 256)
