"""Follows every link of the site at `-a start_url=URL`, and yields each page."""

import scrapy


class Picky:
    def process_item(self, item):
        if item["text"] == "unstorable":
            raise OSError("this item cannot be stored")
        return item


class Spider(scrapy.Spider):
    name = "site"
    custom_settings = {"ITEM_PIPELINES": {Picky: 200}}  # noqa: RUF012

    async def start(self):
        yield scrapy.Request(self.start_url)

    def parse(self, response):
        if "unreadable" in response.text:
            raise ValueError("this page cannot be parsed")
        yield {"url": response.url, "text": response.css("p::text").get()}
        yield from response.follow_all(css="a")
