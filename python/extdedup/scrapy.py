"""Incremental crawls: a duplicate filter and an item pipeline for Scrapy.

```python
DUPEFILTER_CLASS = "extdedup.scrapy.DupeFilter"
EXTDEDUP_STORE = "requests.seen"

ITEM_PIPELINES = {"extdedup.scrapy.ItemFilter": 100}
EXTDEDUP_ITEM_STORE = "items.seen"
EXTDEDUP_ITEM_KEY = "url"
```
"""

import json
import os
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urldefrag

from itemadapter import ItemAdapter
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.dupefilters import RFPDupeFilter
from scrapy.exceptions import DropItem, NotConfigured
from scrapy.http import Response
from scrapy.utils.asyncio import create_looping_call

from . import Claim, SeenSet

__all__ = ["DupeFilter", "ItemFilter"]

# Retries and redirects copy a request's meta, so this says which page they are for.
_FINGERPRINT = "extdedup_fingerprint"
_TICK = 0.05


@dataclass(eq=False)
class _Page:
    """A request of this run that is not yet remembered."""

    fingerprint: str
    claim: Claim
    # The page that it was found on or, if that is not known, each that it may have been.
    parents: "list[_Page]"
    url: str = ""
    depth: int = 0
    # Its own parsing, and each request that it has led to.
    unfinished: int = 1
    is_answered: bool = False
    # It has gone to the network and may fare better next time, unlike a 404 or one that a
    # middleware refuses.
    is_worth_retrying: bool = False


class DupeFilter(RFPDupeFilter):
    """Scrapy's own filter within a run, and across runs one that skips the pages already done.

    The store is `EXTDEDUP_STORE` (a folder or a Redis address), else in `JOBDIR`, else there is
    none. Spiders may share one. With `EXTDEDUP_TTL`, such as `"7d"`, a page is due again then.

    A page is done when it has had a successful response, its callback and its items' pipelines
    have ended without an error, and the pages first found on it are done: they could not be reached
    again otherwise. Start requests are never done.
    """

    _store: SeenSet | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        settings = crawler.settings
        made = cls(
            debug=settings.getbool("DUPEFILTER_DEBUG"), fingerprinter=crawler.request_fingerprinter
        )
        in_job = settings.get("JOBDIR") and os.path.join(settings["JOBDIR"], "extdedup.seen")
        if location := settings.get("EXTDEDUP_STORE") or in_job:
            made._attach(crawler, SeenSet(location, ttl=settings.get("EXTDEDUP_TTL")))
        return made

    def _attach(self, crawler: Crawler, store: SeenSet) -> None:
        self._crawler, self._store = crawler, store
        self._starts: set[str] = set()
        self._pages: dict[str, _Page] = {}
        self._answered: dict[str, _Page] = {}
        # By request: those whose callbacks have just been, or are still being, called.
        self._arriving: dict[Request, _Page] = {}
        self._parsing: dict[Request, _Page] = {}
        self._ticker = create_looping_call(self._tick)
        crawler.signals.connect(self._on_sent, signals.request_reached_downloader)
        crawler.signals.connect(self._on_downloaded, signals.response_downloaded)
        crawler.signals.connect(self._on_response, signals.response_received)
        crawler.signals.connect(self._on_error, signals.spider_error)
        crawler.signals.connect(self._on_error, signals.item_error)

    def open(self) -> None:
        if self._store is not None:
            self._ticker.start(_TICK)

    def request_seen(self, request: Request) -> bool:
        if self._store is None:
            return super().request_seen(request)
        fingerprint = self.fingerprinter.fingerprint(request).hex()
        redirected = self._page_of(request) if "redirect_urls" in request.meta else None
        request.meta.pop(_FINGERPRINT, None)
        if fingerprint in self._pages or fingerprint in self._starts:
            is_seen = True
        elif request.meta.get("is_start_request") and not request.meta.get("depth"):
            is_seen = False
            self._starts.add(fingerprint)
        else:
            claim = self._store.claim(fingerprint)
            if not (is_seen := not claim.is_new):
                parents = [redirected] if redirected else self._sources_of(request)
                self._pages[fingerprint] = _Page(fingerprint, claim, parents)
                request.meta[_FINGERPRINT] = fingerprint
                for parent in parents:
                    parent.unfinished += 1
        if redirected is not None:
            redirected.is_answered = True
            self._finish(redirected)
        return is_seen

    def _sources_of(self, request: Request) -> list[_Page]:
        """Without a `Referer` to tell, it comes from one of the callbacks that are under way."""
        referer = (request.headers.get("Referer") or b"").decode(errors="replace")
        if page := self._answered.get(referer):
            return [page]
        depth = max(request.meta.get("depth", 0) - 1, 0)
        parsing = [*self._parsing.values(), *self._arriving.values()]
        return [page for page in parsing if page.depth == depth]

    def _page_of(self, request: Request) -> _Page | None:
        page = self._pages.get(request.meta.get(_FINGERPRINT, ""))
        return page if page is not None and not page.is_answered else None

    def _on_sent(self, request: Request) -> None:
        # One that was queued in JOBDIR by an earlier run has not come through the filter.
        fingerprint = request.meta.get(_FINGERPRINT, "")
        is_unknown = fingerprint and fingerprint not in self._pages
        if is_unknown and self._store is not None and (claim := self._store.claim(fingerprint)):
            self._pages[fingerprint] = _Page(fingerprint, claim, [])
        if page := self._page_of(request):
            page.is_worth_retrying = True

    def _on_downloaded(self, response: Response, request: Request) -> None:
        if page := self._page_of(request):
            page.is_worth_retrying = response.status not in (301, 302, 303, 307, 308, 404, 410)

    def _on_response(self, response: Response, request: Request) -> None:
        page = self._page_of(request)
        if page is not None and (200 <= response.status < 300 or response.status == 304):
            page.is_answered, page.url = True, urldefrag(response.url).url
            page.depth = request.meta.get("depth", 0)
            self._answered[page.url] = self._arriving[request] = page

    def _on_error(self, response: object) -> None:
        if isinstance(response, Response) and response.request is not None:
            self._arriving.pop(response.request, None)
            self._parsing.pop(response.request, None)

    def _tick(self) -> None:
        """No signal says that a callback has ended, so the scraper is asked."""
        slot = self._crawler.engine.scraper.slot if self._crawler.engine else None
        for request in [
            request for request in self._parsing if slot is None or request not in slot.active
        ]:
            self._finish(self._parsing.pop(request))
        self._parsing.update(self._arriving)
        self._arriving.clear()

    def _finish(self, first: _Page) -> None:
        """Count one thing that the page waited for as done."""
        pages = [first]
        while pages:
            page = pages.pop()
            page.unfinished -= 1
            if page.unfinished > 0:
                continue
            if page.is_answered:
                page.claim.commit()
                del self._pages[page.fingerprint]
                self._answered.pop(page.url, None)
            pages += page.parents

    def close(self, reason: str) -> None:
        if self._store is None:
            return
        if self._ticker.running:
            self._ticker.stop()
        for page in [*self._parsing.values(), *self._arriving.values()]:
            self._finish(page)
        if reason == "finished":
            for page in list(self._pages.values()):
                if not page.is_answered and not page.is_worth_retrying:
                    self._finish(page)
        for page in self._pages.values():
            page.claim.release()
        self._store.close()


class ItemFilter:
    """An item pipeline that drops the items that an earlier run, or this one, has let through.

    `EXTDEDUP_ITEM_STORE` is the store and `EXTDEDUP_ITEM_KEY` the field or fields to compare; an
    item that has none of them passes. With `EXTDEDUP_ITEM_CHANGED`, a known item passes if that field
    has changed outside what the regular expressions in `EXTDEDUP_ITEM_MASK` match, and with
    `EXTDEDUP_TTL` once that has gone by. An item is remembered when it is through all pipelines.
    """

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        self._fields, self._changed = (
            settings.getlist("EXTDEDUP_ITEM_KEY"),
            settings.get("EXTDEDUP_ITEM_CHANGED"),
        )
        if not (location := settings.get("EXTDEDUP_ITEM_STORE")) or not self._fields:
            raise NotConfigured("it needs EXTDEDUP_ITEM_STORE and EXTDEDUP_ITEM_KEY")
        self._store = SeenSet(
            location,
            ttl=settings.get("EXTDEDUP_TTL"),
            mask=settings.get("EXTDEDUP_ITEM_MASK") or (),
        )
        # By the item's identity, which a later pipeline may change or a spider use again, and by
        # its key.
        self._keys: dict[int, list[str]] = {}
        self._claims: dict[str, tuple[Any, Claim]] = {}
        crawler.signals.connect(self._on_scraped, signals.item_scraped)
        crawler.signals.connect(self._on_lost, signals.item_dropped)
        crawler.signals.connect(self._on_lost, signals.item_error)
        crawler.signals.connect(self._close, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_item(self, item: Any) -> Any:
        if not (key := self._key_of(item)).strip("\t"):
            return item
        content = _text(ItemAdapter(item).get(self._changed)) if self._changed else None
        if not (claim := self._store.claim(key, content)):
            raise DropItem("seen before", log_level="DEBUG")
        self._keys.setdefault(id(item), []).append(key)
        self._claims[key] = item, claim
        return item

    def _key_of(self, item: Any) -> str:
        """As the command joins a record's fields."""
        texts = [_text(ItemAdapter(item).get(field)) for field in self._fields]
        if len(texts) > 1:
            texts = [text.replace("\x02", "\x02\x02").replace("\t", "\x02t") for text in texts]
        return "\t".join(texts)

    def _take(self, key: str | None) -> Claim | None:
        if key not in self._claims:
            return None
        item, claim = self._claims.pop(key)
        self._keys[id(item)].remove(key)
        if not self._keys[id(item)]:
            del self._keys[id(item)]
        return claim

    def _on_scraped(self, item: Any) -> None:
        # What goes out is the item as it is now. Its earlier contents are not remembered.
        keys, now = self._keys.get(id(item), []), self._key_of(item)
        if claim := self._take(keys[0] if len(keys) == 1 else now):
            claim.commit()

    def _on_lost(self, item: Any) -> None:
        for key in list(self._keys.get(id(item), [])):
            if claim := self._take(key):
                claim.release()

    def _close(self) -> None:
        for _, claim in self._claims.values():
            claim.release()
        self._store.close()


def _text(value: object) -> str:
    """A value's text, as the command takes it from JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, default=str)
