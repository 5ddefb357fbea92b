"""The release build against the programs whose files it shares. `.ci/run` installs them."""

import bz2
import csv
import gzip
import io
import lzma
import os
import random
import subprocess
from pathlib import Path

import numpy as np
import pyroaring
import pytest
from w3lib.url import canonicalize_url

BINARY = os.environ.get("EXTDEDUP_COMMAND", Path(__file__).parents[2] / "target/release/extdedup")


def run(*arguments, stdin=b""):
    return subprocess.run(
        [BINARY, *arguments], input=stdin, stdout=subprocess.PIPE, check=True
    ).stdout


@pytest.mark.parametrize("dtype", ["<u4", "<i4", "<u8", "<i8", ">i4", ">u8"])
@pytest.mark.parametrize("shape", [(), (0,), (100_000,), (30, 20, 5)])
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_numpy_arrays(tmp_path, dtype, shape, version):
    array = np.random.default_rng(1).integers(-9000, 9000, shape).astype(dtype, order="F")
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version)
    run(tmp_path / "a.npy", "-o", tmp_path / "b.npy")
    for result in [np.load(tmp_path / "b.npy"), np.load(io.BytesIO(run(tmp_path / "a.npy")))]:
        assert result.dtype == array.dtype.newbyteorder("<")
        assert np.array_equal(result, np.unique(array))


@pytest.mark.parametrize(
    "kind,name,bits", [(pyroaring.BitMap, "roaring", 32), (pyroaring.BitMap64, "roaring64", 64)]
)
@pytest.mark.parametrize("count", [0, 1, 50_000])
def test_pyroaring_bitmaps(kind, name, bits, count):
    random_bits = random.Random(1).getrandbits
    ids = [
        *range(count * 3),
        *(2**20 + random_bits(17) for _ in range(count)),
        *(random_bits(bits) for _ in range(count)),
    ]
    text = "".join(f"{id}\n" for id in sorted(set(ids))).encode()
    assert kind.deserialize(
        run("--format", "decimal", "--output-format", name, stdin=text)
    ) == kind(ids)
    assert run("--format", name, "--output-format", "decimal", stdin=kind(ids).serialize()) == text


@pytest.mark.parametrize("extension,module", [("gz", gzip), ("xz", lzma), ("bz2", bz2)])
def test_compressed_files(tmp_path, extension, module):
    compressed = tmp_path / f"a.{extension}"
    compressed.write_bytes(module.compress(b"a\nb\n") + module.compress(b"a\nc\n"))
    run(compressed, "-o", compressed)
    assert module.decompress(compressed.read_bytes()) == b"a\nb\nc\n"


@pytest.mark.parametrize("seed", range(20))
def test_rows_with_stray_quotes_split_as_in_pythons_csv(seed):
    def rows(text):
        return [tuple(row) for row in csv.reader(io.StringIO(text, newline="")) if any(row)]

    pieces = random.Random(seed).choices(["a", "b", '"', ",", "\n", "\r\n"], k=20_000)
    text = "h,i\n" + "".join("x" + piece if "\n" in piece else piece for piece in pieces) + 'x"\n'
    assert rows(
        run("--format", "csv", "-t", ",", "--quote", '"', "-S", "16M", stdin=text.encode()).decode()
    ) == list(dict.fromkeys(rows(text)))


def are_merged(one, other):
    return run("--url", stdin=f"{one}\n{other}\n".encode()).count(b"\n") == 1


@pytest.mark.parametrize(
    "one,other",
    [
        ("HTTP://Example.com", "http://example.com/"),
        ("http://h/p?b=2&a=1#top", "http://h/p?a=1&b=2"),
        ("http://h/%7eu/%c3%a9 x", "http://h/~u/é%20x"),
        ("http://h/a%2Fb", "http://h/a/b"),
        ("http://h/a%2fb", "http://h/a%2Fb"),
        ("http://h/?a=1%26b=2", "http://h/?a=1&b=2"),
        ("http://h/%E9", "http://h/%C3%A9"),
        ("http://h/?a=%FE", "http://h/?a=%FF"),
        ("http://h/a/", "http://h/a"),
        ("http://h/a/../b", "http://h/b"),
        ("http://h/A", "http://h/a"),
        ("http://h/", "https://h/"),
        ("http://h:81/", "http://h/"),
    ],
)
def test_urls_agree_with_w3lib(one, other):
    assert are_merged(one, other) == (canonicalize_url(one) == canonicalize_url(other))


@pytest.mark.parametrize(
    "one,other,ours",
    [
        ("http://h:80/", "http://h/", True),
        ("http://h/?a=1&a=2", "http://h/?a=2&a=1", False),
        ("http://h/?a", "http://h/?a=", False),
        ("http://h/?", "http://h/", False),
        ("http://h/?q=a+b", "http://h/?q=a%20b", False),
        ("http://h/a%2Cb", "http://h/a,b", False),
        ("http://bücher.example/", "http://xn--bcher-kva.example/", False),
    ],
)
def test_urls_differ_from_w3lib_as_documented(one, other, ours):
    assert are_merged(one, other) == ours
    assert (canonicalize_url(one) == canonicalize_url(other)) != ours
