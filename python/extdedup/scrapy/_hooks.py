"""Observes the steps of a crawl for which Scrapy sends no signal.

A middleware could see some of them, but would need a setting of its own. If Scrapy stops
calling a hook, its step never counts as a success, so pages are fetched again and none is lost.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from scrapy.crawler import Crawler

_T = TypeVar("_T")


def wrap_method(instance: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Route this instance's calls of a method to `wrapper`, which gets the method first."""
    setattr(instance, name, partial(wrapper, getattr(instance, name)))


def watch_stats(crawler: Crawler, listener: Callable[[str], None]) -> None:
    """Tell `listener` the name of each stat that is increased, even if the stats are not kept."""

    def inc_value(original: Callable[..., None], key: str, *args: Any, **kwargs: Any) -> None:
        original(key, *args, **kwargs)
        listener(key)

    wrap_method(crawler.stats, "inc_value", inc_value)


@contextmanager
def assigned(variable: ContextVar[_T], value: _T) -> Iterator[None]:
    """Give a context variable a value for the length of the block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
