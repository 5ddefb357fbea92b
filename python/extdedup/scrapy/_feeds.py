"""Knows which items the feed exports have stored.

A feed is a sequence of numbered batches, by default just one. Until a batch is closed and stored,
its items are in a buffer, in a temporary file, or in a file that is not yet well-formed.
"""

import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedExporter, FeedSlot, FileFeedStorage, StdoutFeedStorage

from .._files import sync_path
from ._hooks import watch_stats

logger = logging.getLogger(__name__)

# For each feed's URI template, the number of a batch.
Position = dict[str, int]


class Feeds:
    """Calls `on_stored` after each stored batch. After a failure, no more batches count."""

    def __init__(self, crawler: Crawler, on_stored: Callable[[], None]) -> None:
        self._on_stored = on_stored
        self._exporter = crawler.get_extension(FeedExporter)
        self._has_failed = False
        # Batches that the stats report as stored, and whose `feed_slot_closed` is still to come.
        self._unmatched_successes = 0
        self._first_unstored: Position = {}
        # Batches that were stored before an earlier batch, since uploads may end in any order.
        self._stored_early: set[tuple[str, int]] = set()
        if self._exporter is None and (crawler.settings["FEEDS"] or crawler.settings["FEED_URI"]):
            self._fail("FEEDS is set, but Scrapy's feed exporter is not running")
        watch_stats(crawler, self._on_stat)
        crawler.signals.connect(self._on_opened, signals.feed_slots_initialized)
        crawler.signals.connect(self._on_batch_closed, signals.feed_slot_closed)

    def position(self) -> Position:
        """The last batch of each feed that holds an item."""
        slots = self._exporter.slots if self._exporter else []
        return {slot.uri_template: slot.batch_id - (slot.itemcount == 0) for slot in slots}

    def is_stored(self, position: Position) -> bool:
        """Whether every batch up to `position` is stored."""
        return not self._has_failed and all(
            batch < self._first_unstored.get(feed, 0) for feed, batch in position.items()
        )

    def note_handler_error(self, handler: object, error: BaseException) -> None:
        """Decide whether an error in a handler of `item_scraped` puts other items in doubt."""
        if self._exporter is None or handler != self._exporter.item_scraped:
            return
        # After any error, Scrapy may go on writing to a batch that it has already closed.
        has_batches = any(feed["batch_item_count"] for feed in self._exporter.feeds.values())
        if isinstance(error, OSError) or has_batches:
            self._fail(f"a feed could not be written ({error})")

    def _fail(self, problem: str) -> None:
        if not self._has_failed:
            logger.error(
                "%s. Items that are not yet stored, and their pages, will not be remembered; "
                "fix the feed and crawl again.",
                problem,
            )
        self._has_failed = True

    def _on_opened(self, slots: list[FeedSlot]) -> None:
        self._first_unstored = {slot.uri_template: slot.batch_id for slot in slots}
        if self._exporter is not None and len(slots) < len(self._exporter.feeds):
            self._fail("a feed could not be opened")

    def _on_stat(self, name: str) -> None:
        # `feed_slot_closed` is sent after a failure too. Only the stats tell the two apart.
        if name.startswith("feedexport/success_count/"):
            self._unmatched_successes += 1
        elif name.startswith(("feedexport/failed_count/", "feedexport/conflicts/")):
            self._fail("a feed could not be stored")

    def _on_batch_closed(self, slot: FeedSlot) -> None:
        if self._unmatched_successes == 0:
            return
        self._unmatched_successes -= 1
        try:
            _sync(slot)
        except OSError as error:
            self._fail(f"the feed {slot.uri} could not be synced ({error})")
            return
        feed = slot.uri_template
        self._stored_early.add((feed, slot.batch_id))
        while (batch := (feed, self._first_unstored[feed])) in self._stored_early:
            self._stored_early.remove(batch)
            self._first_unstored[feed] += 1
        self._on_stored()


def _sync(slot: FeedSlot) -> None:
    """Scrapy neither flushes standard output nor syncs a local file."""
    if isinstance(slot.storage, StdoutFeedStorage):
        sys.stdout.flush()
    elif isinstance(slot.storage, FileFeedStorage) and os.path.isfile(slot.storage.path):
        file = Path(slot.storage.path).resolve()
        sync_path(file)
        sync_path(file.parent)
