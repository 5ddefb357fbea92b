"""Follows every link of the site at `-a start_url=URL`, and yields each page.

A page's text can ask for a fault. A link's name can ask for a kind of request.
"""

import asyncio
import json
import shutil
from typing import ClassVar

import scrapy
from extdedup import SeenSet
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.exceptions import CloseSpider, DropItem
from scrapy.extensions.feedexport import BlockingFeedStorage
from scrapy.spiders import SitemapSpider


class Picky:
    """Fails on some texts. Otherwise returns a new item, which lacks the key field `url`."""

    def process_item(self, item):
        if item["text"] == "unstorable":
            raise OSError("this item cannot be stored")
        if item["text"] == "unwanted":
            raise DropItem("not wanted")
        if item["text"] == "unexportable":
            return {"text": object()}
        return {"name": item["url"].rpartition("/")[2] or "start", "text": item["text"]}


class Slow:
    async def process_item(self, item):
        await asyncio.sleep(0.05)
        return item


class Buffering:
    """Stores the items at the end, if the folder `database` exists."""

    def __init__(self):
        self.items = []

    def process_item(self, item):
        self.items.append(item)
        return item

    def close_spider(self):
        with open("database/items.jsonl", "a") as file:
            file.writelines(json.dumps(item) + "\n" for item in self.items)


class Upload(BlockingFeedStorage):
    """Like S3, stores a feed when it is complete. Fails unless the folder `uploads` exists."""

    def __init__(self, uri, *, feed_options=None):
        self.name = uri.removeprefix("upload://")

    def _store_in_thread(self, file):
        file.seek(0)
        with file, open(f"uploads/{self.name}", "ab") as target:
            shutil.copyfileobj(file, target)


class Forgiving:
    def process_spider_exception(self, response, exception):
        return [] if "forgiven" in str(exception) else None


def fail_next_claim():
    original = SeenSet.claim

    def fail(*_):
        SeenSet.claim = original
        raise OSError("the store is down")

    SeenSet.claim = fail


class Spider(SitemapSpider):
    name = "site"
    custom_settings: ClassVar = {"SPIDER_MIDDLEWARES": {Forgiving: 2000}}
    allowed_domains = ("127.0.0.1",)
    sitemap = None

    async def start(self):
        if self.sitemap:
            self.sitemap_urls = [self.start_url + self.sitemap]
            async for request in super().start():
                yield request
        else:
            yield scrapy.Request(self.start_url)

    async def parse(self, response):
        text = response.css("p::text").get()
        if text in ("unreadable", "forgiven"):
            raise ValueError(f"this page is {text}")
        if text == "banned":
            raise CloseSpider("banned")
        if text == "captcha":
            yield get_retry_request(response.request, spider=self, reason="captcha")
            return
        if text == "store down":
            fail_next_claim()
        if text.startswith("versions: "):
            for version in text.removeprefix("versions: ").split(", "):
                yield {"url": response.url, "text": version}
        elif text == "reused":
            item = {}
            for name in "xyz":
                item.update(url=f"/{name}", text=text)
                yield item
                await asyncio.sleep(0.01)
        else:
            yield {"url": response.url, "text": text}
        for link in response.css("a::attr(href)").getall():
            request = scrapy.Request(response.urljoin(link), dont_filter="unfiltered" in link)
            if "direct" in link:
                self.crawler.engine.crawl(request)
            else:
                yield request
