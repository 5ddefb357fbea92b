"""The store as a crawl uses it: an error is logged, and at worst causes a repeat."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from .._seen import Claim, SeenSet

logger = logging.getLogger(__name__)


class PendingKey:
    """A key that is being worked on. Until it is claimed, other processes may work on it too."""

    __slots__ = ("_claim", "_store", "content", "key")

    def __init__(self, store: SeenSet, key: str, content: str | None = None) -> None:
        self._store = store
        self._claim: Claim | None = None
        self.key = key
        self.content = content

    def claim(self) -> bool:
        """Claim the key, and say whether it is new."""
        with _logging_errors():
            self._claim = self._store.claim(self.key, self.content)
            return self._claim.is_new
        return True

    def is_new(self) -> bool:
        """Look the key up without claiming it."""
        with _logging_errors():
            return self.key not in self._store
        return True

    def remember(self) -> None:
        with _logging_errors():
            if self._claim:
                self._claim.commit()
            else:
                self._store.add(self.key, self.content)

    def release(self) -> None:
        with _logging_errors():
            if self._claim:
                self._claim.release()


@contextmanager
def _logging_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, MemoryError) as error:
        logger.error("%s. Pages and items may repeat until the store works again.", error)
