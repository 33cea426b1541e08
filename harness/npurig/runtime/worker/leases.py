"""File locks that give each card to one process on the host. The kernel drops a lock when its holder dies."""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

from npurig.device.errors import BackendUnavailableError
from npurig.files.paths import atomic_path
from npurig.runtime.worker.settings import lease_timeout, lock_folder

POLL_SECONDS = 0.05
_RETIRED_SECONDS = 3600
_retired_here: dict[Path, str] = {}
"""Why each card that is no hardware was retired, by the marker that hardware would have."""


@dataclass(frozen=True)
class Card:
    physical_id: int
    """The host's number for it, which locks use, since each container numbers its own cards from 0."""
    logical_id: int
    """The number that CANN takes in this process."""


class Pool:
    """The cards that this process may use, shared with other processes through the files of one folder."""

    def __init__(self, name: str, cards: Sequence[Card], *, hardware: bool = True, folder: Path | None = None) -> None:
        self._name = name
        self._cards = tuple(cards)
        self._hardware = hardware
        self._folder = folder or lock_folder()
        self._held: dict[Card, filelock.BaseFileLock] = {}

    def acquire(self, count: int, avoid: Collection[Card] = (), patience: float | None = None) -> list[Card]:
        """Wait for `count` cards. None is held meanwhile, so two waiters cannot block each other."""
        patience = min(lease_timeout(), patience or math.inf)
        deadline = time.monotonic() + patience
        requests = [self._lock(card, "wanted") for card in self._cards if card not in avoid]
        try:
            self._make_folder()
            while not self._take(self._usable(count, avoid), count):
                if time.monotonic() > deadline:
                    raise BackendUnavailableError(
                        f"blocked: {count} of the cards {self._numbers()} did not come free within {patience:g} s "
                        f"(NPURIG_LEASE_TIMEOUT). Their locks are in {self._folder}"
                    )
                for request in requests:
                    if not request.is_locked:
                        _try(request)
                time.sleep(POLL_SECONDS)
        except OSError as error:
            self.release()
            raise BackendUnavailableError(f"cannot lock cards in {self._folder} (NPURIG_LOCK_DIR): {error}") from None
        finally:
            for request in requests:
                request.release(force=True)
        return list(self._held)

    def release(self) -> None:
        while self._held:
            self._held.popitem()[1].release()

    def is_wanted(self) -> bool:
        """Whether another process is waiting for a card that is held here."""
        for card in self._held:
            request = self._lock(card, "wanted")
            if not _try(request):
                return True
            request.release()
        return False

    def retire(self, card: Card, reason: str) -> None:
        """Keep every process off the card for an hour: long enough for this run, and over by the next night's.

        What is no hardware is made anew by the next run, so only this process keeps off it.
        """
        if not self._hardware:
            _retired_here[self._path(card, "retired")] = reason
            return
        with atomic_path(self._path(card, "retired"), keep_link=False) as draft:
            draft.write_text(reason, encoding="utf-8")
            draft.chmod(0o644)

    def retired(self) -> dict[Card, str]:
        """The retired cards, each with a sentence that says why and how to bring it back."""
        found = {}
        for card in self._cards:
            marker = self._path(card, "retired")
            if not self._hardware:
                if marker in _retired_here:
                    found[card] = f"card {card.physical_id} is retired for this run: {_retired_here[marker]}"
                continue
            with suppress(FileNotFoundError, NotADirectoryError):
                if time.time() - marker.stat().st_mtime < _RETIRED_SECONDS:
                    reason = marker.read_text(encoding="utf-8", errors="replace")
                    found[card] = (
                        f"card {card.physical_id} is retired for an hour, or until {marker} is deleted: {reason}"
                    )
        return found

    def _usable(self, count: int, avoid: Collection[Card]) -> list[Card]:
        retired = self.retired()
        usable = [card for card in self._cards if card not in retired and card not in avoid]
        if len(usable) < count:
            summary = (
                f"blocked: {count} card(s) are needed, and {len(usable)} of the cards {self._numbers()} can be used"
            )
            raise BackendUnavailableError("\n".join([summary, *retired.values()]))
        return usable

    def _take(self, cards: list[Card], count: int) -> bool:
        for card in cards:
            lock = self._lock(card, "lock")
            if _try(lock):
                self._held[card] = lock
            if len(self._held) == count:
                if self.retired().keys().isdisjoint(self._held):  # its last holder may just have retired it
                    return True
                break
        self.release()
        return False

    def _make_folder(self) -> None:
        with suppress(FileExistsError):
            self._folder.mkdir(parents=True)
            self._folder.chmod(0o777)  # not sticky: Linux would then stop users from opening each other's locks

    def _numbers(self) -> str:
        return ", ".join(str(card.physical_id) for card in self._cards)

    def _path(self, card: Card, kind: str) -> Path:
        return self._folder / f"{self._name}-{card.physical_id}.{kind}"

    def _lock(self, card: Card, kind: str) -> filelock.BaseFileLock:
        return filelock.FileLock(self._path(card, kind), mode=0o666, thread_local=False)


def _try(lock: filelock.BaseFileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        return False
    return True
