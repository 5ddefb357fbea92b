"""Tells both filters what became of an item.

An item is delivered when, in this order:

1. every pipeline has passed it on;
2. every handler of `item_scraped`, such as the feed exporter, has taken it without an error;
3. the pipelines that have a `close_spider` have closed, since they may keep items until then;
4. the feed batches that hold it are stored.

Steps 3 and 4 may swap. If either never happens, no listener is called.
"""

from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from scrapy import signals
from scrapy.crawler import Crawler

from ._feeds import Feeds, Position
from ._hooks import assigned, wrap_method


class Outcome(Enum):
    DELIVERED = auto()
    # A pipeline raised `DropItem`.
    DROPPED = auto()
    FAILED = auto()


_OUTCOMES = {
    signals.item_scraped: Outcome.DELIVERED,
    signals.item_dropped: Outcome.DROPPED,
    signals.item_error: Outcome.FAILED,
}

Listener = Callable[[Outcome], None]


@dataclass
class _Attempt:
    """One item's pass through the pipelines, which may replace the item with another object."""

    listeners: list[Listener] = field(default_factory=list)
    outcome: Outcome = Outcome.FAILED
    has_ended: bool = False


_current_attempt: ContextVar[_Attempt | None] = ContextVar("attempt", default=None)


class Delivery:
    """Follows the items of one crawler. Get it from `delivery_of`."""

    def __init__(self, crawler: Crawler) -> None:
        scraper = crawler.engine.scraper
        self._feeds = Feeds(crawler, self._notify_delivered)
        self._waiting: deque[tuple[Position, list[Listener]]] = deque()
        # A custom ITEM_PROCESSOR does not list its methods.
        methods = getattr(scraper.itemproc, "methods", None)
        may_buffer = methods is None or bool(methods["close_spider"])
        self._waits_for_pipelines = may_buffer and crawler.settings.getbool(
            "EXTDEDUP_PIPELINES_BUFFER", True
        )
        wrap_method(scraper, "start_itemproc_async", self._process_item)
        wrap_method(scraper, "close_spider_async", self._close_pipelines)
        wrap_method(crawler.signals, "send_catch_log_async", self._send_signal)

    def subscribe(self, listener: Listener) -> None:
        """Ask for the outcome of the item that the calling pipeline or signal handler is given."""
        attempt = _current_attempt.get()
        if attempt is None or attempt.has_ended:
            listener(Outcome.FAILED)
        else:
            attempt.listeners.append(listener)

    async def _process_item(
        self, original: Callable[..., Awaitable[None]], item: Any, *, response: object
    ) -> None:
        attempt = _Attempt()
        with assigned(_current_attempt, attempt):
            await original(item, response=response)
        attempt.has_ended = True
        if attempt.outcome is not Outcome.DELIVERED:
            for listener in attempt.listeners:
                listener(attempt.outcome)
            return
        position = self._feeds.position()
        if not self._waiting or self._waiting[-1][0] != position:
            self._waiting.append((position, []))
        self._waiting[-1][1].extend(attempt.listeners)
        self._notify_delivered()

    async def _send_signal(
        self, original: Callable[..., Awaitable[Any]], signal: object, **arguments: Any
    ) -> Any:
        results = await original(signal, **arguments)
        attempt = _current_attempt.get()
        if attempt is not None and signal in _OUTCOMES:
            attempt.outcome = _OUTCOMES[signal]
            for handler, result in results:
                if isinstance(result, BaseException):
                    attempt.outcome = Outcome.FAILED
                    self._feeds.note_handler_error(handler, result)
        return results

    async def _close_pipelines(self, original: Callable[[], Awaitable[None]]) -> None:
        await original()
        self._waits_for_pipelines = False
        self._notify_delivered()

    def _notify_delivered(self) -> None:
        if self._waits_for_pipelines:
            return
        while self._waiting and self._feeds.is_stored(self._waiting[0][0]):
            _, listeners = self._waiting.popleft()
            for listener in listeners:
                listener(Outcome.DELIVERED)


def delivery_of(crawler: Crawler) -> Delivery:
    """The `Delivery` that both filters share. The crawler's engine must exist."""
    delivery: Delivery | None = vars(crawler).get("_extdedup_delivery")
    if delivery is None:
        delivery = vars(crawler)["_extdedup_delivery"] = Delivery(crawler)
    return delivery
