"""The item pipeline."""

import copy
import json
import tempfile
from functools import partial
from typing import Any, Self

from itemadapter import ItemAdapter
from scrapy import Item, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem, NotConfigured

from .._seen import SeenSet
from ._delivery import Outcome, delivery_of
from ._store import PendingKey


class ItemFilter:
    """An item pipeline that drops the items that an earlier run, or this one, has let through.

    `EXTDEDUP_ITEM_STORE` is the store and `EXTDEDUP_ITEM_KEY` the field or fields to compare; an
    item without any of these fields passes. With `EXTDEDUP_ITEM_CHANGED`, a known item passes if
    that field has changed outside what the regular expressions in `EXTDEDUP_ITEM_MASK` match. With
    `EXTDEDUP_TTL`, it passes again after that time. An item is remembered when the later pipelines
    and the feed exports have stored it.
    """

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        self._crawler = crawler
        self._fields = settings.getlist("EXTDEDUP_ITEM_KEY")
        self._changed = settings.get("EXTDEDUP_ITEM_CHANGED")
        self._mask = settings.get("EXTDEDUP_ITEM_MASK") or ()
        if not (location := settings.get("EXTDEDUP_ITEM_STORE")) or not self._fields:
            raise NotConfigured("it needs EXTDEDUP_ITEM_STORE and EXTDEDUP_ITEM_KEY")
        self._store = SeenSet(location, ttl=settings.get("EXTDEDUP_TTL"), mask=self._mask)
        # For each key, the latest item that has passed and is not yet delivered.
        self._undelivered: dict[str, PendingKey] = {}
        # Feeds are stored after the pipelines have closed.
        crawler.signals.connect(self._close, signals.engine_stopped)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def open_spider(self) -> None:
        self._delivery = delivery_of(self._crawler)

    def process_item(self, item: Any) -> Any:
        if not (key := self._key_of(item)).strip("\t"):
            return item
        content = _text(ItemAdapter(item).get(self._changed)) if self._changed else None
        pending_key = PendingKey(self._store, key, content)
        if earlier := self._undelivered.get(key):
            # The store reports a claimed key as seen, whatever its content.
            is_new = self._has_changed(earlier.content, content)
        else:
            is_new = pending_key.claim()
        if not is_new:
            raise DropItem("seen before", log_level="DEBUG")
        self._undelivered[key] = pending_key
        self._delivery.subscribe(partial(self._on_outcome, pending_key))
        # A spider may fill the same object again while a later pipeline still has it.
        return item.copy() if isinstance(item, Item) else copy.copy(item)

    def _key_of(self, item: Any) -> str:
        """The key fields, joined as the command joins them."""
        texts = [_text(ItemAdapter(item).get(field)) for field in self._fields]
        if len(texts) > 1:
            texts = [text.replace("\x02", "\x02\x02").replace("\t", "\x02t") for text in texts]
        return "\t".join(texts)

    def _has_changed(self, old: str | None, new: str | None) -> bool:
        if old == new or not self._mask:
            return old != new
        # Only a store can apply the masks, whose syntax is not Python's.
        with tempfile.TemporaryDirectory() as folder, SeenSet(folder, mask=self._mask) as store:
            store.add("item", old)
            return store.add("item", new)

    def _on_outcome(self, pending_key: PendingKey, outcome: Outcome) -> None:
        if self._undelivered.get(pending_key.key) is pending_key:
            del self._undelivered[pending_key.key]
        if outcome is Outcome.DELIVERED:
            pending_key.remember()
        else:
            pending_key.release()

    def _close(self) -> None:
        for pending_key in self._undelivered.values():
            pending_key.release()
        self._store.close()


def _text(value: object) -> str:
    """A value's text, as the command takes it from JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, default=str)
