"""The duplicate filter."""

import json
import logging
from pathlib import Path
from typing import Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.dupefilters import RFPDupeFilter

from .._seen import SeenSet
from ._pages import PageGraph, SavedGraph
from ._tracker import Tracker

logger = logging.getLogger(__name__)


class DupeFilter(RFPDupeFilter):
    """Acts as Scrapy's own filter within a run, and skips the pages that earlier runs have done.

    The store is `EXTDEDUP_STORE` (a folder or a Redis address), else in `JOBDIR`, else there is
    none. Spiders may share one. With `EXTDEDUP_TTL`, such as `"7d"`, a page is fetched again
    after that time.

    A page is done when it has had a successful response, its callback has ended without an error,
    its items are stored, and the pages first found on it are done: they could not be reached again
    otherwise. Start requests and sitemaps are never done.
    """

    _crawl: "_IncrementalCrawl | None" = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        settings = crawler.settings
        dupefilter = cls(
            debug=settings.getbool("DUPEFILTER_DEBUG"), fingerprinter=crawler.request_fingerprinter
        )
        job = Path(settings["JOBDIR"]) if settings.get("JOBDIR") else None
        if location := settings.get("EXTDEDUP_STORE") or (job and job / "extdedup.seen"):
            store = SeenSet(location, ttl=settings.get("EXTDEDUP_TTL"))
            dupefilter._crawl = _IncrementalCrawl(
                crawler, store, job and job / "extdedup-pages.json"
            )
        return dupefilter

    def open(self) -> None:
        if self._crawl is not None:
            self._crawl.open()

    def request_seen(self, request: Request) -> bool:
        if self._crawl is None:
            return super().request_seen(request)
        return self._crawl.tracker.is_seen(request, self.fingerprinter.fingerprint(request).hex())


class _IncrementalCrawl:
    """Opens and closes the store, and keeps the unfinished pages of a paused crawl in `JOBDIR`."""

    def __init__(self, crawler: Crawler, store: SeenSet, graph_file: Path | None) -> None:
        self._crawler = crawler
        self._store = store
        self._graph_file = graph_file
        self._graph = PageGraph(store)

    def open(self) -> None:
        saved = self._load_and_delete_graph()
        queued = self._graph.restore(saved) if saved else {}
        self.tracker = Tracker(self._crawler, self._graph, queued)
        # Feeds are stored after the scheduler has closed its filter.
        self._crawler.signals.connect(self._close, signals.engine_stopped)

    def _load_and_delete_graph(self) -> SavedGraph | None:
        if self._graph_file is None or not self._graph_file.exists():
            return None
        text = self._graph_file.read_bytes()
        # After a kill, the file would list requests that have left the queue.
        self._graph_file.unlink()
        scheduler = self._crawler.engine.scheduler
        if scheduler is None or not scheduler.has_pending_requests():
            return None
        try:
            saved: SavedGraph = json.loads(text)
        except ValueError:
            logger.warning("%s is damaged, so some pages will be fetched again.", self._graph_file)
            return None
        return saved

    def _close(self) -> None:
        queued = self.tracker.queued_on_disk
        saved = self._graph.close(queued)
        self._store.close()
        if self._graph_file is not None and queued:
            self._graph_file.write_text(json.dumps(saved))
        if count := len(saved["pages"]):
            logger.info("%d pages are not done, and are left to the next crawl.", count)
