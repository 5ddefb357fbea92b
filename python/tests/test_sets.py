import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from extdedup import BloomFilter, NotRememberedError, SeenSet, dedup


def test_a_seen_set_is_the_store_of_the_command(command):
    command("--seen s --url", "http://example.org/a\n")
    with SeenSet("s") as seen:
        assert [seen.add("HTTP://example.org:80/a"), seen.add("é"), seen.add("é".encode())] == [
            False,
            True,
            False,
        ]
        assert seen.add_many(iter(["b", "é", "b", "c"])) == [True, False, False, True]
        assert [seen.discard("c"), seen.discard("c"), "b" in seen, "c" in seen, len(seen)] == [
            True,
            False,
            True,
            False,
            3,
        ]
        with pytest.raises(ValueError, match="holds text"):
            seen.add(1)
        for one_key in ["abc", [None]]:
            with pytest.raises(TypeError):
                seen.add_many(one_key)
    assert command("--seen s --url", "b\nc\né\n") == "c\n"
    with pytest.raises(ValueError, match="closed"):
        seen.add("d")


def test_integers_and_arrays_are_ids(command):
    with SeenSet("s", mem="16M") as seen:
        assert seen.add_many(np.arange(-50_000, 50_000, dtype="i4")[::2]).count(True) == 50_000
        assert seen.contains_many([-2, -1, np.uint8(2), 2**64 - 1]) == [True, False, True, False]
        assert seen.discard_many(np.array([0, 1], "u8")) == [True, False]
        assert seen.add_many(np.array([], "i8")) == []
        with pytest.raises(OverflowError):
            seen.add(2**64)
    assert command("--seen s --format decimal", "0\n1\n2\n") == "0\n1\n"


def test_a_claim_is_remembered_only_if_its_block_does_not_raise():
    with pytest.raises(KeyError), SeenSet("s") as seen:
        with seen.claim("done") as new, seen.claim("done") as again:
            assert (new, again) == (True, False)
        with seen.claim("failed"):
            raise KeyError
    assert SeenSet("s").contains_many(["done", "failed"]) == [True, False]


def test_old_and_changed_keys_are_new_again():
    seen = SeenSet("s", mask=r"\d+")
    assert [seen.add("u", page) for page in ["old 1", "old 22", b"new 1"]] == [True, False, True]
    time.sleep(0.02)
    assert ["u" in SeenSet("s", ttl=ttl) for ttl in [0.01, "1h"]] == [False, True]


def add_all(shared, start):
    return sum(shared.add(f"key {number % 3000}") for number in range(start, start + 3000))


@pytest.mark.parametrize("start_method", ["threads", "fork", "spawn"])
def test_workers_share_a_set_and_a_filter(start_method):
    seen = SeenSet("s")
    bloom = BloomFilter.create("f", 100, 1e-6)
    seen.add("key 0")
    bloom.add("key 0")
    os.chdir("/")
    with (
        ThreadPoolExecutor(4)
        if start_method == "threads"
        else multiprocessing.get_context(start_method).Pool(4) as pool
    ):
        assert sum(pool.map(partial(add_all, seen), range(0, 4000, 1000))) == 2999
        assert sum(pool.map(partial(add_all, bloom), range(0, 4000, 1000))) >= 2999
    assert len(seen) == 3000
    assert all(bloom.contains_many(f"key {number}" for number in range(3000)))


def test_a_forked_child_neither_ends_nor_keeps_its_parents_claims():
    script = """
import os, sys, extdedup
seen = extdedup.SeenSet("s")
seen.add("added")
claim = seen.claim("claimed")
if os.fork() == 0:
    print(seen.add("claimed"), seen.add("of the child"), flush=True)
sys.stdin.read()
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        assert parent.stdout.readline() == b"False True\n"
        assert "claimed" in SeenSet("s")
        parent.send_signal(signal.SIGKILL)
        parent.wait()
        assert SeenSet("s").contains_many(["added", "claimed", "of the child"]) == [
            True,
            False,
            True,
        ]


def test_a_filter_is_the_file_of_the_command(command):
    with BloomFilter.create("f", capacity=1e3, error_rate=1e-6, kind="counting") as bloom:
        assert bloom.add_many(["a", 7, "7", b"b"]) == [True, True, False, True]
        assert bloom.add_many(np.array([-1, 8], "i2")) == [True, True]
        assert [bloom.remove("a"), "a" in bloom, bloom.info().estimated_keys] == [True, False, 4]
    assert command("bloom check f", "a\nb\n7\n-1\n9\n") == "b\n7\n-1\n"
    BloomFilter.merge("g", ["f", "f"])
    assert BloomFilter("g").contains_many(["a", "b"]) == [False, True]

    command("bloom create j --kind guava --capacity 100")
    command("bloom add j --funnel long", "5\n")
    assert 5 in BloomFilter("j", funnel="long")
    for error, make in [
        (FileExistsError, partial(BloomFilter.create, "f", 1)),
        (FileNotFoundError, partial(BloomFilter, "h")),
        (ValueError, partial(BloomFilter.create, "h", -1)),
    ]:
        with pytest.raises(error):
            make()


def test_a_mask_of_bytes_is_refused():
    with pytest.raises(TypeError, match="not bytes"):
        SeenSet("store", mask=rb"\d+")


@pytest.mark.parametrize("failure", [TypeError, KeyboardInterrupt])
def test_add_many_that_raises_adds_nothing(tmp_path, failure):
    urls = [f"https://example.org/{number}" for number in range(400_000)]

    def keys():
        yield from urls
        if failure is KeyboardInterrupt:
            signal.raise_signal(signal.SIGINT)
        yield None

    seen = SeenSet(tmp_path / "s", mem="16M")
    bloom = BloomFilter.create(tmp_path / "f", capacity=10**6, error_rate=1e-9, mem="16M")
    for store in seen, bloom:
        with pytest.raises(failure):
            store.add_many(keys())
        assert not any(store.contains_many(urls))
        assert store.add_many(urls + urls[:5]) == [True] * len(urls) + [False] * 5
    assert len(seen) == len(urls)


def test_prune_forgets_old_keys(tmp_path):
    with SeenSet(tmp_path / "s") as seen:
        seen.add_many(["a", "b"])
        assert seen.prune("1d") == 0
        time.sleep(0.02)
        assert (seen.prune(0.01), len(seen)) == (2, 0)


def test_a_list_that_fails_after_the_output_has_its_own_error(tmp_path):
    (tmp_path / "in.txt").write_text("new\n")
    (tmp_path / "list.txt").write_text("old\n" * 100)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (402, limits[1]))
    try:
        with pytest.raises(NotRememberedError, match="output is complete"):
            dedup(tmp_path / "in.txt", tmp_path / "out", append_to=tmp_path / "list.txt")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / "out").read_text() == "new\n"
    assert (tmp_path / "list.txt").read_text() == "old\n" * 100
