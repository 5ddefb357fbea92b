"""The duplicate filter, in real crawls of a small site on loopback."""

import json
import random
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from extdedup import SeenSet
from loopback_site import Redirect, Site, exported
from scrapy import Request
from scrapy.utils.request import fingerprint

# One request at a time, in the order of the links.
IN_ORDER = {
    "CONCURRENT_REQUESTS": 1,
    "SCHEDULER_MEMORY_QUEUE": "scrapy.squeues.FifoMemoryQueue",
    "SCHEDULER_DISK_QUEUE": "scrapy.squeues.PickleFifoDiskQueue",
}
WITHOUT_ASYNCIO = {"TWISTED_REACTOR": "twisted.internet.pollreactor.PollReactor"}


@pytest.fixture
def site():
    with Site() as site:
        yield site


def key_of(site, name):
    return fingerprint(Request(site.url + name)).hex()


def remembered(site):
    with SeenSet("requests.seen") as store:
        return sorted(name for name in site.pages if key_of(site, name) in store)


def in_turn(*answers):
    """A page that gives each answer once, and the last from then on."""
    left = list(answers)
    return lambda: left.pop(0) if len(left) > 1 else left[0]


def test_one_run_is_as_with_the_built_in_filter_and_the_next_fetches_only_what_is_new(site):
    site.pages = {
        "start": ["a", "b", "a", "", "moved"],
        "a": ["b", "c", "gone"],
        "b": ["a"],
        "c": [],
        "moved": Redirect("d", 301),
        "d": [],
    }
    for settings in [
        {"DUPEFILTER_CLASS": "scrapy.dupefilters.RFPDupeFilter"},
        {"EXTDEDUP_STORE": ""},
        {},
    ]:
        assert site.crawl(**settings) == ["a", "b", "c", "d", "gone", "moved", "start"]
        assert re.findall(r"'dupefilter/filtered': (\d+)", site.log) == ["4"]
    site.pages |= {"start": ["a", "b", "moved", "new"], "new": ["c", "d"]}
    assert site.crawl() == ["new", "start"]


@pytest.mark.parametrize("settings", [{}, WITHOUT_ASYNCIO, {"TWISTED_REACTOR_ENABLED": False}])
def test_harmless_events_hold_no_page_back(site, settings):
    offsite = site.url.replace("127.0.0.1", "localhost")
    site.pages = {
        "robots.txt": "User-agent: *\nDisallow: /private",
        "start": ["list"],
        "list": ["gone", "private", offsite, "flaky", "solved", "dropped", "up"],
        "flaky": in_turn(503, ["unfiltered", "direct", "dead-end"]),
        "solved": in_turn("<p>captcha</p>", []),
        "dropped": [],
        "up": Redirect("list", 308),
        "dead-end": Redirect("missing", 301),
        "unfiltered": ["deep"],
        "direct": [],
        "deep": [],
    }
    site.texts = {"dropped": "unwanted"}
    site.crawl("-o", "items.jsonl", ROBOTSTXT_OBEY=True, **settings)
    assert remembered(site) == ["deep", "direct", "dropped", "flaky", "list", "solved", "up"]


def test_a_store_of_version_0_2_is_understood(site):
    site.pages = {"start": ["old", "new"], "old": [], "new": []}
    with SeenSet("requests.seen") as store:
        store.add(key_of(site, "old"))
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
    site.pages |= {"down": [], "deep": []}
    site.texts = {}
    assert site.crawl(**settings) == ["deep", "down", "list", "odd", "start"]
    assert site.crawl(**settings) == ["start"]


@pytest.mark.parametrize("settings", [{}, WITHOUT_ASYNCIO | {"REFERER_ENABLED": False}])
def test_a_fault_holds_back_its_page_and_the_way_to_it_and_nothing_else(site, settings):
    faults = {
        "to-known-login": Redirect("login"),
        "to-new-login": Redirect("new-login"),
        "to-itself": Redirect("to-itself", 301),
        "loop": Redirect("loop-back", 301),
        "refresh": '<meta http-equiv="refresh" content="0; url=/login">',
        "captcha": "<p>captcha</p>",
        "captcha-on-last-try": in_turn(503, "<p>captcha</p>"),
        "disconnected": None,
        "forbidden": 403,
        "callback-error": "<p>unreadable</p>",
        "swallowed-error": "<p>forgiven</p>",
        "pipeline-error": "<p>unstorable</p>",
        "export-error": "<p>unexportable</p>",
        "direct": 500,
    }
    lists = {f"list{number}": [name, "fine"] for number, name in enumerate(faults)}
    site.pages = faults | lists | {"fine": [], "login": [], "new-login": []}
    site.pages |= {"start": ["login", *lists], "loop-back": Redirect("loop", 301)}
    site.crawl("-o", "items.jsonl", **settings)
    assert remembered(site) == ["fine", "login", "new-login"]
    site.pages |= {name: [] for name in faults}
    assert site.crawl("-o", "items.jsonl", **settings) == sorted([*faults, *lists, "start"])
    assert set(exported()) == set(remembered(site)) | {"start"} == site.pages.keys() - {"loop-back"}


def test_an_error_page_that_the_callback_accepts_is_not_remembered(site):
    site.pages = {"start": ["list"], "list": ["page"], "page": 429}
    site.crawl(HTTPERROR_ALLOW_ALL=True)
    assert remembered(site) == []


def test_other_redirects_can_be_declared_permanent(site):
    site.pages = {"start": ["short"], "short": Redirect("long"), "long": []}
    site.crawl(EXTDEDUP_PERMANENT_REDIRECTS="301,302")
    assert remembered(site) == ["long", "short"]


def test_a_page_first_met_by_a_temporary_redirect_holds_back_those_that_link_to_it(site):
    site.pages = {"start": ["limited", "a"], "limited": Redirect("page"), "a": ["b"]}
    site.pages |= {"b": ["page"], "page": 500}
    site.crawl(**IN_ORDER)
    site.pages |= {"limited": [], "page": []}
    assert "page" in site.crawl()


def test_a_page_whose_callback_closes_the_spider_is_fetched_again(site):
    site.pages = {"start": ["list"], "list": ["page"], "page": []}
    site.texts = {"page": "banned"}
    site.crawl(reason="banned")
    site.texts = {}
    assert site.crawl() == ["list", "page", "start"]


def test_a_failure_below_an_unfiltered_page_holds_back_the_pages_above(site):
    site.pages = {"start": ["list"], "list": ["unfiltered"], "unfiltered": ["page"], "page": 500}
    site.crawl()
    site.pages["page"] = []
    assert site.crawl() == ["list", "page", "start", "unfiltered"]


def test_the_referrer_policy_does_not_matter(site):
    site.referrer_policy = "origin"
    # Every Referer names the home page, which here is an ordinary page.
    site.pages = {"entry": [""], "start": ["list"], "list": ["page"], "page": 500}
    entry = ["-a", f"start_url={site.url}entry"]
    site.crawl(*entry)
    site.pages["page"] = []
    assert site.crawl(*entry) == ["entry", "list", "page", "start"]


def test_a_page_is_fetched_if_the_store_cannot_be_asked(site):
    site.pages = {"start": ["list"], "list": ["page"], "page": []}
    site.texts = {"list": "store down"}
    assert site.crawl() == ["list", "page", "start"]
    assert "the store is down. Pages and items may repeat" in site.log
    assert remembered(site) == ["list", "page"]


def test_sitemaps_are_fetched_in_every_crawl(site):
    def sitemap(kind, tag, *names):
        entries = "".join(f"<{tag}><loc>{site.url}{name}</loc></{tag}>" for name in names)
        return f"<{kind}>{entries}</{kind}>"

    site.pages = {
        "index.xml": sitemap("sitemapindex", "sitemap", "nested.xml"),
        "nested.xml": sitemap("sitemapindex", "sitemap", "pages.xml", "index.xml"),
        "pages.xml": sitemap("urlset", "url", "old"),
        "old": [],
        "new": [],
    }
    assert site.crawl("-a", "sitemap=index.xml") == ["index.xml", "nested.xml", "old", "pages.xml"]
    site.pages["pages.xml"] = sitemap("urlset", "url", "old", "new")
    with SeenSet("requests.seen") as store:
        # As version 0.2 did.
        store.add(key_of(site, "pages.xml"))
    assert site.crawl("-a", "sitemap=index.xml") == ["index.xml", "nested.xml", "new", "pages.xml"]


def test_a_paused_crawl_goes_on_where_it_stopped(site):
    names = [f"page{number}" for number in range(20)]
    site.pages = {"start": ["list"], "list": names} | {name: ["list", *names] for name in names}
    settings = IN_ORDER | {"JOBDIR": "job"}
    first = site.crawl(CLOSESPIDER_PAGECOUNT=5, reason="closespider_pagecount", **settings)
    second = site.crawl(**settings)
    assert sorted(first + second) == sorted([*site.pages, "start"])
    assert remembered(site) == sorted(["list", *names])


@pytest.mark.parametrize("has_saved_graph", [True, False])
def test_a_failure_below_a_resumed_request_holds_back_the_pages_above(site, has_saved_graph):
    site.pages = {"start": ["list"], "list": ["stop", "a", "b", "c", "queued"], "queued": ["page"]}
    site.pages |= {"stop": [], "a": [], "b": [], "c": [], "page": 500}
    site.texts = {"stop": "banned"}
    settings = IN_ORDER | {"JOBDIR": "job"}
    assert "queued" not in site.crawl(reason="banned", **settings)
    if not has_saved_graph:
        # As after a kill, or a pause under version 0.2.
        Path("job/extdedup-pages.json").unlink()
    site.texts = {}
    assert {"stop", "queued", "page"} <= set(site.crawl(**settings))
    site.pages["page"] = []
    assert site.crawl(**settings) == ["list", "page", "queued", "start"]


def test_a_page_that_is_pending_at_a_kill_is_fetched_the_next_time(site):
    site.pages = {"start": ["quick", "list"], "quick": [], "list": ["slow"], "slow": []}
    with SeenSet("requests.seen") as store:
        site.crawl_and_kill("slow", lambda: len(store) > 0)
    assert site.crawl() == ["list", "slow", "start"]


def test_two_processes_split_the_pages(site):
    both_started = threading.Barrier(2)
    names = [f"page{number}" for number in range(60)]

    def start():
        # Each process gets two links here, and finds the rest on those pages.
        return names[both_started.wait(30) :: 30]

    site.pages = {"start": start} | {name: names for name in names}
    crawls = [site.start_crawl("-O", f"{number}.json") for number in range(2)]
    assert [crawl.communicate(timeout=60) and crawl.returncode for crawl in crawls] == [0, 0]
    assert sorted(site.fetched) == sorted([*names, "start", "start"])
    assert all(len(json.loads(Path(f"{number}.json").read_text())) > 1 for number in range(2))


@pytest.mark.parametrize("seed", range(3))
def test_once_a_faulty_site_is_mended_the_crawls_together_have_every_page(site, seed):
    chance = random.Random(seed)
    names = ["start"] + [f"{chance.choice(['page'] * 7 + ['direct'])}{n}" for n in range(50)]
    healthy = {name: chance.sample(names[1:], chance.randrange(3)) for name in names}
    for number, name in enumerate(names[1:], 1):
        # Every page can be reached, some only through an alias or an unfiltered page.
        link = chance.choice([name] * 4 + [f"alias{number}", f"unfiltered{number}"])
        if link != name:
            healthy[link] = Redirect(name, 301) if link.startswith("alias") else [name]
        healthy[chance.choice(names[:number])].append(link)
    texts = ["unstorable", "unexportable", "banned"]
    faults = [500, 403, 429, None, "<p>captcha</p>", "<p>unreadable</p>", "<p>forgiven</p>"]
    settings = chance.choice([{}, WITHOUT_ASYNCIO]) | ({"JOBDIR": "job"} if seed % 3 else {})
    if seed % 2:
        settings |= {
            "ITEM_PIPELINES": {"extdedup.scrapy.ItemFilter": 100, "spider.Picky": 200},
            "EXTDEDUP_ITEM_STORE": "items.seen",
            "EXTDEDUP_ITEM_KEY": "url",
        }
    for _ in range(3):
        site.pages = healthy | {"login": []}
        for name in chance.sample(names[1:], 12):
            redirects = [Redirect("login"), Redirect(chance.choice(names[1:]))]
            fault = chance.choice(faults + redirects)
            site.pages[name] = chance.choice([fault, in_turn(fault, healthy[name])])
        site.texts = dict(zip(chance.sample(names[1:], 3), texts, strict=True))
        limit = chance.choice([0, 15, 30])
        site.crawl("-o", "items.jsonl", reason="", CLOSESPIDER_PAGECOUNT=limit, **settings)
    site.pages = healthy | {"login": []}
    site.texts = {}
    site.crawl("-o", "items.jsonl", **settings)
    assert set(names) <= set(exported())
    assert set(names[1:]) <= set(remembered(site))


def test_an_older_scrapy_is_refused():
    program = (
        "import scrapy; scrapy.version_info, scrapy.__version__ = (2, 19, 0), '2.19.0'\n"
        "import extdedup.scrapy"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], check=False, capture_output=True, text=True
    )
    assert "needs Scrapy 2.20 or later, and this is 2.19.0" in done.stderr
