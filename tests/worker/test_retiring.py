"""Who is blamed for a failed health probe, and for how long."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

import npurig
from npurig.runtime.worker import Card, Pool, open_cards
from npurig.runtime.worker.blame import Suspects


def one_test(backend):
    return npurig.Device(backend, keep_backend=True)


def markers(folder):
    return sorted(path.name for path in folder.glob("locks/*.retired"))


@pytest.mark.parametrize(
    ("cards", "needed", "message"),
    [(2, 1, "cards 4, 5 all failed .* alike.*installation"), (3, 2, "4, 5 all failed"), (1, 1, "no other card")],
)
def test_cards_that_fail_alike_are_not_retired_nor_probed_again(planted, tmp_path, cards, needed, message):
    for card in range(4, 4 + cards):
        (tmp_path / f"sick-{card}").touch()
    backends = open_cards(planted.host(tmp_path, cards), needed)
    for _ in range(2):
        with pytest.raises(npurig.BackendUnavailableError, match=f"{message}.*a copy came back changed"):
            one_test(backends[0])
    for backend in backends:
        backend.close()
    assert (markers(tmp_path), len(planted.holders(tmp_path))) == ([], 1)


@pytest.mark.parametrize(
    ("codes", "retired"), [([507054], 1), ([507054, 507033], 2), ([507010, 507010], 0), ([507015, 507015], 0)]
)
def test_failures_are_alike_by_their_status(planted, tmp_path, codes, retired):
    (tmp_path / "locks").mkdir()
    cards = [Card(number, number) for number in range(len(codes))]
    suspects = Suspects(Pool("p", cards))
    suspects.failures = {card: npurig.AclError(codes[card.logical_id], "a call", f"on {card}") for card in cards}
    if retired:
        suspects.conclude()
    else:
        with pytest.raises(npurig.BackendUnavailableError, match="installation"):
            suspects.conclude()
    assert len(markers(tmp_path)) == retired


def test_a_loopback_card_is_retired_for_its_run_alone(planted, monkeypatch, tmp_path):
    monkeypatch.setenv("NPURIG_LOOPBACK_CARDS", "1")
    next_run = dict(os.environ)
    monkeypatch.setenv("NPURIG_LOOPBACK_FAULTS", "507054 aclnnAdd")
    for _ in range(2):
        with pytest.raises(npurig.BackendUnavailableError, match="card 0 is retired for this run"):
            npurig.open_device("loopback")
    assert markers(tmp_path) == []
    script = "import npurig; npurig.open_device('loopback').close()"
    subprocess.run([sys.executable, "-c", script], env=next_run, check=True)


def test_a_sick_card_beside_a_healthy_one_is_retired_for_the_host(planted, tmp_path):
    (tmp_path / "sick-5").touch()
    first, second = open_cards(planted.host(tmp_path, cards=3), 2)
    with closing(first), closing(second):
        one_test(first).close()
    assert markers(tmp_path) == ["planted-5.retired"]
