"""A site on loopback, and real crawls of it by `spider.py`."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SETTINGS = {
    "DUPEFILTER_CLASS": "extdedup.scrapy.DupeFilter",
    "EXTDEDUP_STORE": "requests.seen",
    "ITEM_PIPELINES": {"spider.Picky": 200},
    "FEED_STORAGES": {"upload": "spider.Upload"},
    "RETRY_TIMES": 1,
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "HTTPPROXY_ENABLED": False,
    "LOG_LEVEL": "INFO",
}


@dataclass
class Redirect:
    target: str
    status: int = 302


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path[1:] or "start"
        site = self.server
        site.fetched.append(name)
        page = site.pages.get(name, 404)
        if callable(page):
            page = page()
        if page is None:
            return
        body = f"<p>{site.texts.get(name)}</p>"
        if isinstance(page, Redirect):
            self.send_response(page.status)
            self.send_header("Location", f"/{page.target}")
        else:
            self.send_response(page if isinstance(page, int) else 200)
        if isinstance(page, list):
            body += "".join(f'<a href="{link or "/"}"></a>' for link in page)
        elif isinstance(page, str):
            body = page
        self.send_header("Content-Type", "text/xml" if name.endswith(".xml") else "text/html")
        self.send_header("Referrer-Policy", site.referrer_policy)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    """A page is its links, its body, a status, a `Redirect`, None for a dropped connection, or a
    function that gives one of these."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.pages = {}
        self.texts = {}
        self.fetched = []
        self.referrer_policy = "unsafe-url"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def start_crawl(self, *arguments, **settings):
        spider = Path(__file__).with_name("spider.py")
        command = [sys.executable, "-m", "scrapy", "runspider", spider]
        command += ["-a", f"start_url={self.url}", *arguments]
        for name, value in (SETTINGS | settings).items():
            command += ["-s", f"{name}={json.dumps(value) if isinstance(value, dict) else value}"]
        environment = os.environ | {"PYTHONPATH": str(spider.parent)}
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment)

    def crawl(self, *arguments, reason="finished", **settings):
        """Returns the pages that were fetched."""
        self.fetched.clear()
        self.log = self.start_crawl(*arguments, **settings).communicate(timeout=60)[1]
        assert f"'finish_reason': '{reason}" in self.log, self.log
        # The hooks are in the tracebacks of the spider's errors, but must not be where one ends.
        assert not re.search(r'extdedup/scrapy/\w+\.py", line.*\n(    .*\n)*\w', self.log), self.log
        return sorted(self.fetched)

    def crawl_and_kill(self, page, is_ready, *arguments, **settings):
        """Kills the crawl once it is waiting for `page` and `is_ready()`."""
        killed = threading.Event()
        healthy = self.pages[page]
        self.pages[page] = lambda: killed.wait() and None
        self.fetched.clear()
        crawl = self.start_crawl(*arguments, **settings)
        deadline = time.monotonic() + 60
        try:
            while page not in self.fetched or not is_ready():
                assert crawl.poll() is None and time.monotonic() < deadline
                time.sleep(0.02)
        finally:
            crawl.kill()
            crawl.communicate()
            killed.set()
        self.pages[page] = healthy


def exported(pattern="items.jsonl", field="name"):
    """The values of `field` in the JSON Lines files that match `pattern`."""
    lines = [line for file in Path().glob(pattern) for line in file.read_text().splitlines()]
    return sorted(json.loads(line)[field] for line in lines)
