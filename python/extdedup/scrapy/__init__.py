"""Incremental crawls: a duplicate filter and an item pipeline for Scrapy.

```python
DUPEFILTER_CLASS = "extdedup.scrapy.DupeFilter"
EXTDEDUP_STORE = "requests.seen"

ITEM_PIPELINES = {"extdedup.scrapy.ItemFilter": 100}
EXTDEDUP_ITEM_STORE = "items.seen"
EXTDEDUP_ITEM_KEY = "url"
```
"""

import scrapy

# `Request.id`, by which a request is followed, came with this version.
if scrapy.version_info < (2, 20):
    raise ImportError(
        f"extdedup.scrapy needs Scrapy 2.20 or later, and this is {scrapy.__version__}; "
        "run `pip install --upgrade scrapy`"
    )

from ._dupefilter import DupeFilter
from ._items import ItemFilter

__all__ = ["DupeFilter", "ItemFilter"]
