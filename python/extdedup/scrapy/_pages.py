"""Decides when a page may be remembered. Knows nothing of Scrapy.

A later crawl does not go past a remembered page. So each link of a remembered page must lead to a
page that is remembered too, or that can be reached from the start through pages that are not.

Therefore a page waits for its own *steps* (its download, its callback, each thing that it yields)
and for its *children*, the pages first found on it. A step is counted from when it begins until it
succeeds. Nothing reports a failure: the page and its ancestors keep waiting and are not remembered.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TypedDict

from .._seen import SeenSet
from ._store import PendingKey


class Link(Enum):
    """How one page leads to another."""

    NORMAL = auto()
    # The other page stands in for this one, as after a permanent redirect.
    REPLACEMENT = auto()
    # A later crawl may not find it, as with a temporary redirect or a link on an error page.
    TEMPORARY = auto()


@dataclass(eq=False, slots=True)
class Page:
    """A page that is not yet done. A request that is never remembered is a step of its parent."""

    # None for the roots, `PageGraph.start` and `PageGraph.unknown`.
    pending_key: PendingKey | None
    # A later crawl will reach it from the start, through its ancestors. If that is not certain,
    # every page that links to it waits for it.
    is_reachable: bool
    needs_fetch: bool = True
    # The site says that there is no such page. It is not remembered, and no page waits for it.
    is_absent: bool = False
    replaced_by: str | None = None
    steps: int = 0
    children: int = 0
    parents: "list[Page]" = field(default_factory=list)


class SavedPage(TypedDict):
    is_reachable: bool
    needs_fetch: bool
    is_absent: bool
    replaced_by: str | None
    parents: list[str]
    # The IDs of its queued requests.
    requests: list[int]


class SavedGraph(TypedDict):
    pages: dict[str, SavedPage]
    start_requests: list[int]


class PageGraph:
    """The pages that are not yet done, by their fingerprints."""

    def __init__(self, store: SeenSet) -> None:
        self._store = store
        self._pending: dict[str, Page] = {}
        self._admitted: set[str] = set()
        self._absent: set[str] = set()
        self.start = Page(None, is_reachable=True)
        # The parent of requests whose origin is not known.
        self.unknown = Page(None, is_reachable=False)

    def admit_once(self, fingerprint: str) -> bool:
        """Say whether to fetch a page that every crawl fetches once."""
        is_new = fingerprint not in self._admitted
        self._admitted.add(fingerprint)
        return is_new

    def admit(self, fingerprint: str, parent: Page, link: Link) -> Page | None:
        """Record a link, and return its page if that is to be fetched."""
        if link is Link.REPLACEMENT:
            self._replace(parent, fingerprint)
        is_reachable = parent.is_reachable and link is not Link.TEMPORARY
        if page := self._pending.get(fingerprint):
            if link is Link.REPLACEMENT or not page.is_reachable:
                _wait_for(parent, page)
                page.is_reachable |= is_reachable
            return page if page.needs_fetch else None
        if fingerprint in self._admitted:
            return None
        pending_key = PendingKey(self._store, fingerprint)
        # Another process would rely on a claim, and would not wait for an unreachable page.
        if not (pending_key.claim() if is_reachable else pending_key.is_new()):
            return None
        self._admitted.add(fingerprint)
        page = self._pending[fingerprint] = Page(pending_key, is_reachable)
        _wait_for(parent, page)
        return page

    def _replace(self, page: Page, fingerprint: str) -> None:
        page.is_absent |= fingerprint in self._absent
        target = self._pending.get(fingerprint)
        while target is not None and target is not page:
            target = self._pending.get(target.replaced_by or "")
        if target is page:
            # A redirect loop, in which no page is ever processed.
            self.block(page)
        else:
            page.replaced_by = fingerprint

    def begin_step(self, page: Page) -> None:
        page.steps += 1

    def block(self, page: Page) -> None:
        """Keep the page and its ancestors from being remembered, by a step that never ends."""
        self.begin_step(page)

    def end_step(self, page: Page) -> None:
        """End a step that has succeeded, and remember the pages that are now done."""
        page.steps -= 1
        candidates = [page]
        while candidates:
            page = candidates.pop()
            if page.steps == 0 and page.children == 0 and not page.needs_fetch:
                self._finish(page)
                for parent in page.parents:
                    parent.children -= 1
                candidates += page.parents
                page.parents = []

    def _finish(self, page: Page) -> None:
        if page.pending_key is None or self._pending.pop(page.pending_key.key, None) is None:
            return
        if page.is_absent or page.replaced_by in self._absent:
            self._absent.add(page.pending_key.key)
            page.pending_key.release()
        else:
            page.pending_key.remember()

    def close(self, queued: dict[int, Page]) -> SavedGraph:
        """End the crawl. Returns what `restore` needs to go on with the `queued` requests."""
        pages = list(self._pending.values())
        unfinished = _with_ancestors(page for page in pages if page.steps or page.needs_fetch)
        for page in reversed(pages):
            if page not in unfinished:
                # The page waits only for a cycle of pages that have all succeeded.
                self._finish(page)
        return self._release_and_save(queued)

    def _release_and_save(self, queued: dict[int, Page]) -> SavedGraph:
        requests: dict[Page, list[int]] = {}
        for request_id, page in queued.items():
            requests.setdefault(page, []).append(request_id)
        # A step that is not in the queue will never end, so its page must be fetched again.
        failed = _with_ancestors(
            page
            for page in self._pending.values()
            if page.needs_fetch or page.steps > len(requests.get(page, ()))
        )
        saved: dict[str, SavedPage] = {}
        for fingerprint, page in self._pending.items():
            assert page.pending_key is not None
            page.pending_key.release()
            saved[fingerprint] = SavedPage(
                is_reachable=page.is_reachable,
                needs_fetch=page in failed,
                is_absent=page.is_absent,
                replaced_by=page.replaced_by,
                parents=[parent.pending_key.key for parent in page.parents if parent.pending_key],
                requests=requests.get(page, []),
            )
        return SavedGraph(pages=saved, start_requests=requests.get(self.start, []))

    def restore(self, saved: SavedGraph) -> dict[int, Page]:
        """Take over the pages of a paused crawl. Returns the page of each queued request."""
        queued = dict.fromkeys(saved["start_requests"], self.start)
        for fingerprint, fields in saved["pages"].items():
            pending_key = PendingKey(self._store, fingerprint)
            if fields["is_reachable"]:
                pending_key.claim()
            page = self._pending[fingerprint] = Page(pending_key, fields["is_reachable"])
            page.needs_fetch = fields["needs_fetch"]
            if not page.needs_fetch:
                page.is_absent = fields["is_absent"]
                page.replaced_by = fields["replaced_by"]
            page.steps = len(fields["requests"])
            queued |= dict.fromkeys(fields["requests"], page)
        for fingerprint, fields in saved["pages"].items():
            for parent in fields["parents"]:
                _wait_for(self._pending[parent], self._pending[fingerprint])
        return queued


def _wait_for(parent: Page, child: Page) -> None:
    if parent.pending_key is not None and parent is not child:
        parent.children += 1
        child.parents.append(parent)


def _with_ancestors(pages: Iterable[Page]) -> set[Page]:
    found = set(pages)
    unvisited = list(found)
    while unvisited:
        for parent in unvisited.pop().parents:
            if parent not in found:
                found.add(parent)
                unvisited.append(parent)
    return found
