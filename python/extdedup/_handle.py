"""What stores and filters share: opening, closing, and reopening in another process."""

import os
import sys
import threading
import weakref
from collections.abc import Iterable, Mapping
from typing import Any, Generic, Protocol, Self, TypeAlias, TypeVar

Key: TypeAlias = str | bytes | int
StrPath: TypeAlias = str | os.PathLike[str]


class _Flushable(Protocol):
    def flush(self) -> None: ...


_Native = TypeVar("_Native", bound=_Flushable)


class Inheritable:
    """Holds locks or sockets that a forked child must not share with its parent."""

    def __init__(self) -> None:
        _inheritables.add(self)

    def _detach(self) -> None:
        """Called in the child after a fork."""
        raise NotImplementedError


_inheritables: "weakref.WeakSet[Inheritable]" = weakref.WeakSet()


def _after_fork() -> None:
    for inherited in list(_inheritables):
        inherited._detach()


os.register_at_fork(after_in_child=_after_fork)


def is_integer_array(value: object) -> bool:
    """Avoids importing NumPy: unless it is imported already, no array can exist."""
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray) and value.dtype.kind in "iu"


def batch_of(keys: Iterable[Key]) -> Mapping[str, object]:
    """The keys as the native methods take them. An array is passed as the bytes of 64-bit IDs."""
    if not is_integer_array(keys):
        return {"keys": keys}
    array: Any = keys
    are_signed = array.dtype.kind == "i"
    ids = array.astype("i8" if are_signed else "u8", order="C", copy=False).ravel()
    return {"ids": ids.view("u1"), "are_signed": are_signed}


class Handle(Inheritable, Generic[_Native]):
    """A store or a filter. After a fork or unpickling, it opens its own connection on first use."""

    def __init__(self, location: StrPath, keywords: Mapping[str, object]) -> None:
        super().__init__()
        self._location = os.fspath(location)
        self._keywords = keywords
        self._is_closed = False
        self._detach()

    def _connect(self, location: str, keywords: Mapping[str, object]) -> _Native:
        raise NotImplementedError

    def _open(self, **first_time_only: object) -> None:
        self._opened: _Native | None = self._connect(
            self._location, {**self._keywords, **first_time_only}
        )
        # The working directory may change before the handle is reopened.
        if os.path.exists(self._location):
            self._location = os.path.abspath(self._location)

    def _detach(self) -> None:
        self._opened = None
        self._lock = threading.Lock()

    def _reopen(self) -> _Native:
        """Callers write `self._opened or self._reopen()`, which saves a call for each key."""
        with self._lock:
            if self._is_closed:
                raise ValueError(f"this {type(self).__name__} is closed")
            if self._opened is None:
                self._opened = self._connect(self._location, self._keywords)
            return self._opened

    def __getstate__(self) -> tuple[str, Mapping[str, object]]:
        return self._location, self._keywords

    def __setstate__(self, state: tuple[str, Mapping[str, object]]) -> None:
        Handle.__init__(self, *state)

    def flush(self) -> None:
        """Make every change so far safe from a power cut. They are safe from a kill already."""
        (self._opened or self._reopen()).flush()

    def close(self) -> None:
        """Flush, and close the files or the connection. A second call does nothing."""
        with self._lock:
            opened = self._opened
            self._opened = None
            self._is_closed = True
        if opened is not None:
            opened.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
