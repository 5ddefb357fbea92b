"""The item pipeline, and when both filters take an item to be delivered."""

from pathlib import Path

import pytest
from extdedup import SeenSet
from loopback_site import Site, exported

PIPELINES = {"extdedup.scrapy.ItemFilter": 100, "spider.Picky": 200}
BOTH_FILTERS = {
    "ITEM_PIPELINES": PIPELINES,
    "EXTDEDUP_ITEM_STORE": "items.seen",
    "EXTDEDUP_ITEM_KEY": "url",
}
ITEM_FILTER = BOTH_FILTERS | {"EXTDEDUP_STORE": ""}
BUFFERING = BOTH_FILTERS | {"ITEM_PIPELINES": PIPELINES | {"spider.Buffering": 300}}


@pytest.fixture
def site():
    with Site() as site:
        site.pages = {"start": ["a", "b"], "a": [], "b": []}
        yield site


def counts():
    """How many pages and how many items are remembered."""
    with SeenSet("requests.seen") as pages, SeenSet("items.seen") as items:
        return len(pages), len(items)


def test_the_pipeline_drops_items_that_are_known_and_unchanged(site):
    def texts_passed(**texts):
        site.texts = texts
        changed = {"EXTDEDUP_ITEM_CHANGED": "text", "EXTDEDUP_ITEM_MASK": r"\d{1,4}"}
        site.crawl("-O", "items.jsonl", **ITEM_FILTER, **changed)
        return exported(field="text")

    assert texts_passed(start="home", a="old 1", b="old 1") == ["home", "old 1", "old 1"]
    # An item may change again before its earlier version is stored.
    versions = "versions: new 2, new 3, newer 4"
    assert texts_passed(start="home", a="old 2", b=versions) == ["new 2", "newer 4"]
    assert texts_passed(start="home", a="old 3", b="newer 5") == []


def test_an_item_that_a_later_step_drops_or_fails_on_is_not_remembered(site):
    site.texts = {"start": "unwanted", "a": "unstorable", "b": "unexportable"}
    site.crawl("-o", "items.jsonl", **ITEM_FILTER)
    assert counts() == (0, 0)


def test_a_spider_may_reuse_an_item_object(site):
    site.pages = {"start": []}
    site.texts = {"start": "reused"}
    settings = ITEM_FILTER | {"ITEM_PIPELINES": PIPELINES | {"spider.Slow": 150}}
    site.crawl("-o", "items.jsonl", **settings)
    assert exported() == ["x", "y", "z"]
    with SeenSet("items.seen") as store:
        assert store.contains_many(["/x", "/y", "/z"]) == [True] * 3


@pytest.mark.parametrize(
    "feeds",
    [
        {"/dev/full": {"format": "jsonlines"}},
        {"taken/items.jsonl": {"format": "jsonlines"}},
        {"taken": {"format": "jsonlines", "mode": "create"}},
        {"items.jsonl": {"format": "misspelt"}},
        {"items.jsonl": {"format": "jsonlines"}, "%(misspelt)s.csv": {"format": "csv"}},
    ],
    ids=["full disk", "no folder", "existing file", "unknown format", "unknown placeholder"],
)
def test_nothing_is_remembered_if_a_feed_fails(site, feeds):
    Path("taken").touch()
    assert site.crawl(FEEDS=feeds, **BOTH_FILTERS) == ["a", "b", "start"]
    assert "fix the feed and crawl again" in site.log
    assert counts() == (0, 0)


def test_items_are_remembered_only_after_their_upload(site):
    settings = BOTH_FILTERS | {"FEEDS": {"upload://items.jsonl": {"format": "jsonlines"}}}
    site.crawl(**settings)
    assert counts() == (0, 0)
    Path("uploads").mkdir()
    site.pages |= {"a": ["slow"], "slow": []}
    site.crawl_and_kill("slow", lambda: "b" in site.fetched, **settings)
    assert counts() == (0, 0)
    site.crawl(**settings)
    assert exported("uploads/*") == ["a", "b", "slow", "start"]
    assert counts() == (3, 4)


def test_a_kill_keeps_the_progress_of_the_batches_that_are_stored(site):
    site.pages |= {"start": ["a", "slow"], "slow": []}
    feeds = {"%(batch_time)s.jsonl": {"format": "jsonlines", "batch_item_count": 2}}
    site.crawl_and_kill("slow", lambda: counts() == (1, 2), FEEDS=feeds, **BOTH_FILTERS)
    assert site.crawl(FEEDS=feeds, **BOTH_FILTERS) == ["slow", "start"]
    assert exported("*.jsonl") == ["a", "slow", "start"]


def test_a_pipeline_with_close_spider_has_its_items_only_once_it_has_closed(site):
    site.crawl(**BUFFERING)
    assert counts() == (0, 0)
    Path("database").mkdir()
    site.crawl(**BUFFERING)
    assert exported("database/*") == ["a", "b", "start"]
    assert counts() == (2, 3)


def test_the_pipelines_can_be_declared_not_to_buffer(site):
    site.crawl(EXTDEDUP_PIPELINES_BUFFER=False, **BUFFERING)
    assert counts() == (2, 3)
