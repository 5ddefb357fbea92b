"""Follows each request through Scrapy, and reports its steps to the page graph.

The calls for one request, in order:

1. `_schedule`: the engine gets the request, whose origin was noted when it was produced.
2. `_enqueue`, and within it `is_seen`: the scheduler accepts or drops the request.
3. `_download`: gives a response, a failure, or another request, which starts at 1.
4. `_scrape`, and within it `_call_spider`, `_handle_output` and, for each item, `_process_item`.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.utils.asyncgen import as_async_generator
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from ._delivery import Outcome, delivery_of
from ._hooks import assigned, watch_stats, wrap_method
from ._pages import Link, Page, PageGraph


@dataclass(slots=True)
class _Origin:
    """Where a request comes from. Scheduling the request is a step of that page."""

    page: Page
    link: Link = Link.NORMAL
    # The request's own page, if the filter has admitted it as one.
    admitted: Page | None = None


@dataclass(slots=True)
class _Scrape:
    """The handling of one response or download failure."""

    page: Page
    link: Link
    is_running: bool = True
    has_callback_ended: bool = False
    has_output_ended: bool = False
    has_given_up: bool = False
    unfinished_items: int = 0


# Set while a callback or a pipeline runs. Tasks that they start inherit it, and may outlive it.
_current_scrape: ContextVar[_Scrape | None] = ContextVar("scrape", default=None)


class Tracker:
    def __init__(self, crawler: Crawler, graph: PageGraph, queued: dict[int, Page]) -> None:
        self._crawler = crawler
        self._graph = graph
        self._delivery = delivery_of(crawler)
        self._origins: WeakKeyDictionary[Request, _Origin] = WeakKeyDictionary()
        # By `Request.id`, which survives the disk queue: requests that are queued or downloading.
        self._pages = dict(queued)
        # The requests that are in the disk queue, and so survive a pause.
        self.queued_on_disk = dict(queued)
        self._disk_pushes = 0
        # By the `id()` of the response or failure.
        self._scrapes: dict[int, _Scrape] = {}
        engine = crawler.engine
        wrap_method(engine, "crawl", self._schedule)
        wrap_method(engine.scheduler, "enqueue_request", self._enqueue)
        wrap_method(engine.downloader, "fetch", self._download)
        wrap_method(engine.scraper, "enqueue_scrape", self._scrape)
        wrap_method(engine.scraper, "call_spider_async", self._call_spider)
        wrap_method(engine.scraper, "handle_spider_output_async", self._handle_output)
        wrap_method(engine.scraper, "start_itemproc_async", self._process_item)
        watch_stats(crawler, self._on_stat)
        crawler.signals.connect(self._on_item_processed, signals.item_scraped)
        crawler.signals.connect(self._on_item_processed, signals.item_dropped)

    def _note_origin(self, request: Request, page: Page, link: Link) -> None:
        self._graph.begin_step(page)
        self._origins[request] = _Origin(page, link)

    def _schedule(self, crawl: Callable[[Request], None], request: Request) -> None:
        if request not in self._origins:
            # It is a start request, or the spider's own code has called the engine.
            scrape = _current_scrape.get()
            if scrape is not None and scrape.is_running:
                self._note_origin(request, scrape.page, scrape.link)
            else:
                self._note_origin(request, self._graph.start, Link.NORMAL)
        origin = self._origins[request]
        try:
            crawl(request)
        finally:
            self._origins.pop(request, None)
        self._graph.end_step(origin.page)

    def _enqueue(self, enqueue: Callable[[Request], bool], request: Request) -> bool:
        origin = self._origins.setdefault(request, _Origin(self._graph.unknown))
        disk_pushes = self._disk_pushes
        if not enqueue(request):
            return False
        page = origin.page
        if origin.admitted is not None:
            page = origin.admitted
            page.needs_fetch = False
        self._graph.begin_step(page)
        self._pages[request.id] = page
        if self._disk_pushes > disk_pushes:
            self.queued_on_disk[request.id] = page
        return True

    def is_seen(self, request: Request, fingerprint: str) -> bool:
        origin = self._origins.get(request) or _Origin(self._graph.unknown)
        if self._is_sitemap(request):
            # The next crawl must reach the sitemap again, so its parent is never done.
            self._graph.block(origin.page)
            return not self._graph.admit_once(fingerprint)
        if origin.page.pending_key is None and _is_start(request):
            return not self._graph.admit_once(fingerprint)
        origin.admitted = self._graph.admit(fingerprint, origin.page, origin.link)
        return origin.admitted is None

    def _is_sitemap(self, request: Request) -> bool:
        parse_sitemap = getattr(self._crawler.spider, "_parse_sitemap", None)
        return parse_sitemap is not None and request.callback == parse_sitemap

    def _take_page(self, request: Request) -> Page:
        # A request may have been queued by a run that was killed, and left no record of it.
        root = self._graph.start if _is_start(request) else self._graph.unknown
        return self._pages.pop(request.id, root)

    def _download(
        self, fetch: Callable[..., Deferred[Any]], request: Request, *arguments: Any
    ) -> Deferred[Any]:
        self.queued_on_disk.pop(request.id, None)
        return fetch(request, *arguments).addCallback(self._on_downloaded, request)

    def _on_downloaded(self, result: Response | Request, request: Request) -> Response | Request:
        if isinstance(result, Request):
            page = self._take_page(request)
            if self._stands_in_for(result, request):
                self._note_origin(result, page, Link.REPLACEMENT)
                self._graph.end_step(page)
            else:
                self._note_origin(result, page, Link.TEMPORARY)
        return result

    def _stands_in_for(self, new: Request, old: Request) -> bool:
        """True for a retry or a permanent redirect. A temporary one may lead to a login page."""
        if new.meta.get("redirect_times", 0) <= old.meta.get("redirect_times", 0):
            return new.callback == old.callback
        permanent = self._crawler.settings.getlist("EXTDEDUP_PERMANENT_REDIRECTS", [301, 308])
        return str(new.meta["redirect_reasons"][-1]) in map(str, permanent)

    def _scrape(
        self, enqueue: Callable[..., Deferred[None]], result: Response | Failure, request: Request
    ) -> Deferred[None]:
        link = Link.NORMAL if _is_success(result) else Link.TEMPORARY
        scrape = self._scrapes[id(result)] = _Scrape(self._take_page(request), link)
        return enqueue(result, request).addCallback(lambda _: self._on_scraped(result, scrape))

    def _on_scraped(self, result: Response | Failure, scrape: _Scrape) -> None:
        self._scrapes.pop(id(result), None)
        scrape.is_running = False
        if scrape.has_given_up or scrape.unfinished_items != 0:
            return
        if _is_absent(result):
            scrape.page.is_absent = True
            self._graph.end_step(scrape.page)
        elif _is_success(result) and scrape.has_callback_ended and scrape.has_output_ended:
            self._graph.end_step(scrape.page)

    async def _call_spider(
        self, call: Callable[..., Awaitable[Any]], result: Response | Failure, request: Request
    ) -> Any:
        # None if a spider middleware has rejected the response, so that this calls the errback.
        scrape = self._scrapes.get(id(result))
        with assigned(_current_scrape, scrape):
            output = await call(result, request)
        return output if scrape is None else _watch_callback(as_async_generator(output), scrape)

    async def _handle_output(
        self,
        handle: Callable[..., Awaitable[None]],
        output: AsyncIterator[Any],
        request: Request,
        response: Response | Failure,
    ) -> None:
        await handle(self._watch_output(output, self._scrapes[id(response)]), request, response)

    async def _watch_output(
        self, output: AsyncIterator[Any], scrape: _Scrape
    ) -> AsyncIterator[Any]:
        """Sees what is left of a callback's output after the spider middlewares."""
        async for value in output:
            if isinstance(value, Request):
                self._note_origin(value, scrape.page, scrape.link)
            elif value is not None:
                scrape.unfinished_items += 1
            yield value
        scrape.has_output_ended = True

    async def _process_item(
        self, process: Callable[..., Awaitable[None]], item: Any, *, response: object
    ) -> None:
        with assigned(_current_scrape, self._scrapes.get(id(response))):
            await process(item, response=response)

    def _on_item_processed(self, response: object) -> None:
        if (scrape := self._scrapes.get(id(response))) is None:
            return
        page = scrape.page

        def on_outcome(outcome: Outcome) -> None:
            if outcome is not Outcome.FAILED:
                self._graph.end_step(page)

        scrape.unfinished_items -= 1
        self._graph.begin_step(page)
        self._delivery.subscribe(on_outcome)

    def _on_stat(self, name: str) -> None:
        if name == "scheduler/enqueued/disk":
            self._disk_pushes += 1
        elif name.endswith("/max_reached") and (scrape := _current_scrape.get()):
            # `get_retry_request` has returned None, and the callback will seem to end well.
            scrape.has_given_up = True


async def _watch_callback(output: AsyncIterator[Any], scrape: _Scrape) -> AsyncIterator[Any]:
    """Sees a callback's exception before a spider middleware can swallow it."""
    while True:
        with assigned(_current_scrape, scrape):
            try:
                value = await anext(output)
            except StopAsyncIteration:
                break
        yield value
    scrape.has_callback_ended = True


def _is_start(request: Request) -> bool:
    # A spider may copy the meta of a start request to the requests that it yields.
    return bool(request.meta.get("is_start_request")) and not request.meta.get("depth")


def _is_success(result: Response | Failure) -> bool:
    return isinstance(result, Response) and (200 <= result.status < 300 or result.status == 304)


def _is_absent(result: Response | Failure) -> bool:
    if isinstance(result, Response):
        return result.status in (404, 410)
    # Other middlewares raise the same exception for a ban or for too many redirects.
    return isinstance(result.value, IgnoreRequest) and "robots.txt" in str(result.value)
