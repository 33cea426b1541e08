"""Holding each card in a leased, replaceable process, so that a fault costs one test."""

from npurig.runtime.worker.cards import Host, open_cards
from npurig.runtime.worker.leases import Card, Pool
from npurig.runtime.worker.process import call_isolated
from npurig.runtime.worker.settings import COMMAND_SECONDS, command_timeout

__all__ = ["COMMAND_SECONDS", "Card", "Host", "Pool", "call_isolated", "command_timeout", "open_cards"]
