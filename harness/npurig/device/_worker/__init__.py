"""Holding each card in a leased, replaceable process, so that a fault costs one test."""

from npurig.device._worker._cards import Host, open_cards
from npurig.device._worker._leases import Card, Pool
from npurig.device._worker._process import call_isolated
from npurig.device._worker._settings import COMMAND_SECONDS, command_timeout

__all__ = ["COMMAND_SECONDS", "Card", "Host", "Pool", "call_isolated", "command_timeout", "open_cards"]
