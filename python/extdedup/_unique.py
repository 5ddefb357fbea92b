"""De-duplicates arrays and iterables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar, overload

from . import _native
from ._handle import Key, StrPath, is_integer_array

if TYPE_CHECKING:
    import numpy
    from numpy.typing import NDArray

_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Key)
_Integer = TypeVar("_Integer", bound="numpy.integer[Any]")


@overload
def unique(
    items: NDArray[_Integer], *, mem: str | int | None = None, temp_dir: StrPath | None = None
) -> NDArray[_Integer]: ...
@overload
def unique(
    items: Iterable[_Key],
    key: None = None,
    *,
    mem: str | int | None = None,
    temp_dir: StrPath | None = None,
) -> Iterator[_Key]: ...
@overload
def unique(
    items: Iterable[_Item],
    key: Callable[[_Item], Key],
    *,
    mem: str | int | None = None,
    temp_dir: StrPath | None = None,
) -> Iterator[_Item]: ...
def unique(
    items: Any,
    key: Callable[[Any], Key] | None = None,
    *,
    mem: str | int | None = None,
    temp_dir: StrPath | None = None,
) -> Any:
    """The distinct values of a NumPy array of integers, sorted; or else the first item of each key.

    An iterable's items come out lazily and in order. A key is the item or `key(item)`: a `str`,
    `bytes` or an `int`. Keys compare as in a `set`, and may be a 256th of `mem` long. Once they
    outgrow `mem` they spill to unnamed files in `temp_dir`. Items that are their own keys are then
    read ahead, for up to half a second.

    `mem` (default `"1G"`) bounds what is added to this process's memory, apart from a resulting
    array and a copy of one that is not contiguous, native and 32 or 64 bits wide.
    """
    if key is not None or not is_integer_array(items):
        return _native.Unique(items, key, mem, temp_dir)
    import numpy

    kind = items.dtype.kind
    width = max(items.dtype.itemsize, 4)
    unmasked = items.compressed() if hasattr(items, "compressed") else items
    values = numpy.ascontiguousarray(unmasked, dtype=f"<{kind}{width}").ravel()
    # Only the part that is written becomes resident.
    result = numpy.empty_like(values)
    options = {"format": f"{kind}{8 * width}", "mem": mem, "temp_dir": temp_dir}
    count = _native.sort_distinct(values.view("u1"), result.view("u1"), options)
    result.resize(count, refcheck=False)
    return result.astype(items.dtype, copy=False)
