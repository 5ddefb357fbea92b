import itertools
import random
import subprocess
import sys

import extdedup
import numpy as np
import pytest


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u4", "i8", "u8", ">i4", ">u8"])
def test_arrays_of_any_layout_agree_with_numpy(dtype):
    values = np.frombuffer(np.random.default_rng(1).bytes(48_000) * 2, dtype)
    for array in [
        values,
        values[::-3],
        values[:0],
        values.reshape(4, -1).T,
        values[:1].reshape(()),
    ]:
        result = extdedup.unique(array, mem="16M")
        assert result.dtype == array.dtype
        assert np.array_equal(result, np.unique(array))
    assert extdedup.unique(np.ma.array([3, 1, 2], dtype, mask=[0, 0, 1])).tolist() == [1, 3]


def test_keys_compare_as_in_a_set():
    items = [
        "1",
        b"1",
        1,
        True,
        np.int8(1),
        -1,
        2**64 - 1,
        2**70,
        2**70,
        "",
        b"",
        "\udc80",
        "\udc80",
        "é" * 300,
    ] * 2
    for source in [items, iter(items)]:
        result = list(extdedup.unique(source))
        expected = list(dict.fromkeys(items))
        assert len(result) == len(expected)
        assert all(item is first for item, first in zip(result, expected, strict=True))


def test_items_are_taken_only_as_they_are_needed():
    source = itertools.count()
    firsts = extdedup.unique(({"n": n} for n in source), key=lambda item: item["n"] // 3)
    assert [next(firsts), next(firsts), next(source)] == [{"n": 0}, {"n": 3}, 4]


def test_an_error_comes_after_the_items_before_it():
    firsts = extdedup.unique(["a", "a", "b", 1.5, "c"])
    assert [next(firsts), next(firsts)] == ["a", "b"]
    with pytest.raises(TypeError, match="float"):
        next(firsts)


def test_keys_that_outgrow_the_memory_still_come_once_and_in_order():
    numbers = random.Random(1).choices(range(400_000), k=600_000)
    assert list(extdedup.unique(iter(numbers), key="key {}".format, mem="16M")) == list(
        dict.fromkeys(numbers)
    )


def run(script):
    return subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, text=True
    ).stdout


def test_a_generator_stays_within_the_memory_and_needs_no_numpy():
    script = """
import re, sys
sys.modules["numpy"] = None
import extdedup
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
print(sum(1 for _ in extdedup.unique((f"https://example.org/{n % 1500007}" for n in range(2000000)), mem="32M")))
print(peak() - before)
"""
    count, rise = map(int, run(script).split())
    assert count == 1_500_007
    assert rise <= 32 << 10


def test_an_item_with_a_key_is_passed_on_before_the_next_is_made():
    def rows(row):
        for row["n"] in range(150_000):
            yield row

    firsts = extdedup.unique(rows({}), key=lambda row: f"{row['n']:040}", mem="16M")
    assert [row["n"] for row in firsts] == list(range(150_000))
