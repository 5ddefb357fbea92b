"""Follows every link of the site at `-a start_url=URL`, and yields each page."""

import scrapy


class Spider(scrapy.Spider):
    name = "site"

    async def start(self):
        yield scrapy.Request(self.start_url)

    def parse(self, response):
        if "unreadable" in response.text:
            raise ValueError("this page cannot be parsed")
        yield {"url": response.url, "text": response.css("p::text").get()}
        yield from response.follow_all(css="a")
