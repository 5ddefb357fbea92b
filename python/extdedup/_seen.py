"""The exact store."""

from collections.abc import Iterable, Mapping
from datetime import timedelta

from . import _native
from ._handle import Handle, Inheritable, Key, StrPath, batch_of


def _encoded(content: str | bytes | None) -> bytes | None:
    return content.encode(errors="surrogatepass") if isinstance(content, str) else content


class Claim(Inheritable):
    """The exclusive right to work on a key, if `is_new`.

    As a context manager it gives `is_new`, and commits unless the block raises. A claim that is
    never committed is released when it is collected, or when the process ends or is killed.
    """

    def __init__(self, native: _native.Claim) -> None:
        super().__init__()
        self.is_new = native.is_new
        self._native: _native.Claim | None = native

    def _detach(self) -> None:
        self._native = None

    def commit(self) -> None:
        """Remember the key. Does nothing if the claim has ended, or in a forked child."""
        if self._native is not None:
            self._native.commit()

    def release(self) -> None:
        """Make the key new again. Does nothing if the claim has ended, or in a forked child."""
        if self._native is not None:
            self._native.release()

    def __bool__(self) -> bool:
        return self.is_new

    def __enter__(self) -> bool:
        return self.is_new

    def __exit__(self, failure: object, *_: object) -> None:
        if failure is None:
            self.commit()
        else:
            self.release()


class SeenSet(Handle[_native.Seen]):
    """The store of `extdedup --seen`: an exact set that threads, processes and runs share.

    `store` is a folder, which is made if it is absent, or `redis://HOST:PORT/DB?key=NAME`. A key is
    a `str`, which equals its UTF-8 `bytes`, or an `int` from -2**63 to 2**64 - 1; a folder holds
    text or integers, whichever came first.

    Keys remembered longer ago than `ttl` (seconds, a `timedelta`, or text such as `"7d"`) count as
    new. So does a key whose `content` has changed outside what the regular expressions in `mask`
    match. Unless one of `ignore_case`, `trim` and `url` is set, a folder's recorded options apply.
    """

    def __init__(
        self,
        store: StrPath,
        *,
        mem: str | int | None = None,
        ttl: str | float | timedelta | None = None,
        mask: str | Iterable[str] = (),
        ignore_case: bool = False,
        trim: bool = False,
        url: bool = False,
        read_only: bool = False,
    ) -> None:
        masks = [mask] if isinstance(mask, str | bytes) else list(mask)
        keywords = {
            "mem": mem,
            "ttl": ttl,
            "mask": masks,
            "ignore_case": ignore_case,
            "trim": trim,
            "url": url,
            "read_only": read_only,
        }
        super().__init__(store, keywords)
        self._open()

    def _connect(self, location: str, keywords: Mapping[str, object]) -> _native.Seen:
        return _native.Seen(location, keywords)

    def add(self, key: Key, content: str | bytes | None = None) -> bool:
        """Remember the key, and say whether it was new. Exactly one racing caller gets True."""
        return (self._opened or self._reopen()).add(key, _encoded(content))

    def claim(self, key: Key, content: str | bytes | None = None) -> Claim:
        """Claim the key if it is new. Until the claim ends, other callers find the key seen."""
        return Claim((self._opened or self._reopen()).claim(key, _encoded(content)))

    def discard(self, key: Key) -> bool:
        """Make the key new again, and say whether it was remembered."""
        return (self._opened or self._reopen()).forget(key)

    def __contains__(self, key: Key) -> bool:
        """Whether the key is remembered, or claimed by a process that is still running."""
        return (self._opened or self._reopen()).contains(key)

    def add_many(self, keys: Iterable[Key]) -> list[bool]:
        """`add` for each key, many times faster. After an exception, none has been added."""
        return (self._opened or self._reopen()).add_many(batch_of(keys))

    def contains_many(self, keys: Iterable[Key]) -> list[bool]:
        """`in` for each key."""
        return (self._opened or self._reopen()).contains_many(batch_of(keys))

    def discard_many(self, keys: Iterable[Key]) -> list[bool]:
        """`discard` for each key."""
        return (self._opened or self._reopen()).forget_many(batch_of(keys))

    def prune(self, older_than: str | float | timedelta) -> int:
        """Forget the keys older than `older_than`, free their space, and return their number."""
        return (self._opened or self._reopen()).prune(older_than)

    def __len__(self) -> int:
        """Count the remembered keys, of any age. This takes seconds for 100 million keys."""
        return (self._opened or self._reopen()).count()
