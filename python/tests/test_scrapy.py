"""Real crawls of a small site on loopback."""

import json
import re
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from extdedup import SeenSet


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name, site = self.path[1:] or "start", self.server
        site.fetched.append(name)
        page = site.pages.get(name, 404)
        if callable(page):
            page = page()
        links = page if isinstance(page, list) else []
        self.send_response(page if isinstance(page, int) else 302 if isinstance(page, str) else 200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Location", f"/{page}")
        self.end_headers()
        self.wfile.write(
            f"<p>{site.texts.get(name)}</p>{''.join(f'<a href=/{link}></a>' for link in links)}".encode()
        )

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    """A page is its links, a status, the page that it redirects to, or a function that gives one."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages, self.texts, self.fetched = {}, {}, []

    def start_crawl(self, *more, **settings):
        settings = {
            "DUPEFILTER_CLASS": "extdedup.scrapy.DupeFilter",
            "EXTDEDUP_STORE": "requests.seen",
            "RETRY_TIMES": 1,
            "TELNETCONSOLE_ENABLED": False,
            "REMOTE_CONTROL_ENABLED": False,
            "HTTPPROXY_ENABLED": False,
            "LOG_LEVEL": "INFO",
        } | settings
        command = [
            sys.executable,
            "-m",
            "scrapy",
            "runspider",
            Path(__file__).with_name("spider.py"),
            *more,
        ]
        command += ["-a", f"start_url=http://127.0.0.1:{self.server_port}/"]
        command += [word for name, value in settings.items() for word in ("-s", f"{name}={value}")]
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)

    def crawl(self, *more, **settings):
        """Returns the pages that were fetched."""
        self.fetched.clear()
        self.log = self.start_crawl(*more, **settings).communicate(timeout=60)[1]
        assert "'finish_reason': 'finished'" in self.log
        assert "extdedup/scrapy.py" not in self.log
        return sorted(self.fetched)


@pytest.fixture
def site():
    with Site() as site:
        threading.Thread(target=site.serve_forever).start()
        yield site
        site.shutdown()


def test_one_run_is_as_with_the_built_in_filter_and_the_next_fetches_only_what_is_new(site):
    site.pages = {
        "start": ["a", "b", "a", "", "moved"],
        "a": ["b", "c", "gone"],
        "b": ["a"],
        "c": [],
        "moved": "d",
        "d": [],
    }
    runs = [{"DUPEFILTER_CLASS": "scrapy.dupefilters.RFPDupeFilter"}, {"EXTDEDUP_STORE": ""}, {}]
    results = [
        (site.crawl(**settings), re.findall(r"'dupefilter/filtered': \d+", site.log))
        for settings in runs
    ]
    assert (
        results
        == [(["a", "b", "c", "d", "gone", "moved", "start"], ["'dupefilter/filtered': 4"])] * 3
    )
    site.pages |= {"start": ["a", "b", "moved", "new"], "new": ["c", "d"]}
    assert site.crawl() == ["new", "start"]


def test_failed_pages_are_fetched_again_by_way_of_those_that_lead_to_them(site):
    site.pages = {
        "start": ["down", "list", "fine", "odd"],
        "down": 503,
        "list": ["deep", "other"],
        "deep": 500,
    }
    site.pages |= {"other": [], "fine": [], "odd": []}
    site.texts = {"odd": "unreadable"}
    settings = {"EXTDEDUP_STORE": "", "JOBDIR": "job"}
    assert site.crawl(**settings).count("down") == 2
    site.pages, site.texts = site.pages | {"down": [], "deep": []}, {}
    assert site.crawl(**settings) == ["deep", "down", "list", "odd", "start"]
    assert site.crawl(**settings) == ["start"]


@pytest.mark.parametrize("has_referer", [True, False])
def test_a_page_whose_item_a_pipeline_fails_on_is_fetched_again(site, has_referer):
    site.pages, site.texts = {"start": ["a"], "a": ["b"], "b": []}, {"b": "unstorable"}
    assert site.crawl(REFERER_ENABLED=has_referer) == ["a", "b", "start"]
    site.texts = {}
    assert site.crawl(REFERER_ENABLED=has_referer) == ["a", "b", "start"]
    assert site.crawl(REFERER_ENABLED=has_referer) == ["start"]


def test_a_page_that_is_pending_at_a_kill_is_fetched_the_next_time(site):
    killed = threading.Event()
    site.pages = {
        "start": ["quick", "list"],
        "quick": [],
        "list": ["slow"],
        "slow": lambda: killed.wait() and [],
    }
    crawl, seen = site.start_crawl(), SeenSet("requests.seen")
    while "slow" not in site.fetched or len(seen) == 0:
        assert crawl.poll() is None
        time.sleep(0.02)
    crawl.kill()
    crawl.communicate()
    killed.set()
    assert site.crawl() == ["list", "slow", "start"]


def test_two_processes_split_the_pages(site):
    both_started, names = threading.Barrier(2), [f"page{number}" for number in range(60)]

    def start():
        # Each sees only some links here, and the others' on the pages.
        return names[both_started.wait(30) :: 30]

    site.pages = {"start": start} | {name: names for name in names}
    crawls = [site.start_crawl("-O", f"{number}.json") for number in range(2)]
    assert [crawl.communicate(timeout=60) and crawl.returncode for crawl in crawls] == [0, 0]
    assert sorted(site.fetched) == sorted([*names, "start", "start"])
    assert all(len(json.loads(Path(f"{number}.json").read_text())) > 1 for number in range(2))


def test_the_pipeline_drops_items_that_are_known_and_unchanged(site):
    def texts_passed(**texts):
        site.texts = texts
        site.crawl(
            "-O",
            "items.json",
            EXTDEDUP_STORE="",
            ITEM_PIPELINES='{"extdedup.scrapy.ItemFilter": 100}',
            EXTDEDUP_ITEM_STORE="items.seen",
            EXTDEDUP_ITEM_KEY="url",
            EXTDEDUP_ITEM_CHANGED="text",
            EXTDEDUP_ITEM_MASK=r"\d{1,4}",
        )
        return sorted(item["text"] for item in json.loads(Path("items.json").read_text()))

    site.pages = {"start": ["a", "b"], "a": [], "b": []}
    assert texts_passed(start="home", a="old 1", b="old 1") == ["home", "old 1", "old 1"]
    assert texts_passed(start="home", a="old 2", b="new 2") == ["new 2"]
