"""Deciding whether failed health probes are the cards' fault or the installation's."""

from __future__ import annotations

from npurig.device.acl_codes import Remedy, remedy_for
from npurig.device.errors import AclError, BackendUnavailableError
from npurig.runtime.worker.leases import Card, Pool


class Suspects:
    """Cards that failed their probe. A bug or a bad installation fails on any card, so one failure retires none."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.failures: dict[Card, AclError | str] = {}

    def retire(self) -> None:
        """For when the cards are known to be at fault, as when another has passed the same probe."""
        for card, failure in self.failures.items():
            self._pool.retire(card, f"it failed its health probe: {failure}")
        self.failures.clear()

    def conclude(self) -> None:
        """For when none has passed and too few are left to try. Cards that failed alike stay suspects, untried."""
        card, failure = next(iter(self.failures.items()))
        # CANN's messages hold times and process ids, so statuses are compared.
        kinds = {each.code if isinstance(each, AclError) else each for each in self.failures.values()}
        names_hardware = isinstance(failure, AclError) and remedy_for(failure.code) is Remedy.RETIRE_CARD
        if len(kinds) > 1 or (len(self.failures) == 1 and names_hardware):
            self.retire()
            return
        if len(self.failures) == 1:
            raise BackendUnavailableError(
                f"blocked: card {card.physical_id} failed its health probe. With no other card to compare, the cause "
                f"may be the installation as well as the card, so it is not retired: {failure}"
            )
        numbers = ", ".join(str(each.physical_id) for each in self.failures)
        raise BackendUnavailableError(
            f"blocked: the cards {numbers} all failed their health probe alike, so the cause is likely the "
            f"installation (CANN, its driver or npurig), and none is retired: {failure}"
        )
