"""The peers that are Python libraries: `peers.py NAME TASK CAP FILE...`.

Each writes its result to standard output, and the seconds that it took, without starting Python
or importing anything, to standard error.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Work = Callable[[], object]


def element_type(file: str) -> str:
    return "<u8" if file.endswith("u64") else "<u4"


def with_numpy(task: str, _cap: str, files: list[str]) -> Work:
    import numpy as np

    def distinct(ids: Any) -> Any:
        ids.sort()
        is_first = np.ones(len(ids), bool)
        np.not_equal(ids[1:], ids[:-1], out=is_first[1:])
        return ids[is_first]

    def work() -> None:
        ids, *others = (np.fromfile(file, element_type(file)) for file in files)
        if task == "repeated":
            ids.sort()
            ids = ids[1:][ids[1:] == ids[:-1]]
        ids = distinct(ids)
        if task == "except by search":
            others[0].sort()
            ids = ids[others[0].take(others[0].searchsorted(ids), mode="clip") != ids]
        elif task == "except by table":
            is_excepted = np.zeros(1 << 32, bool)
            is_excepted[others[0]] = True
            ids = ids[~is_excepted[ids]]
        sys.stdout.buffer.write(ids.data)

    return work


def with_polars(task: str, _cap: str, files: list[str]) -> Work:
    import numpy as np
    import polars as pl

    out = sys.stdout.buffer

    def work() -> None:
        if task == "firsts":
            ids = pl.Series(np.fromfile(files[0], element_type(files[0])))
            out.write(ids.unique(maintain_order=True).to_numpy().data)
        elif task == "csv":
            pl.scan_csv(files[0]).unique("url", keep="first", maintain_order=True).sink_csv(out)
        elif task == "jsonl":
            rows = pl.scan_ndjson(files[0])
            rows.unique("id", keep="first", maintain_order=True).sink_ndjson(out)
        else:
            schema = {"line": pl.UInt64 if task == "decimal" else pl.String}
            lines = pl.scan_csv(files[0], has_header=False, schema=schema, quote_char=None)
            lines = (
                lines.unique().sort("line")
                if task == "decimal"
                else lines.unique(maintain_order=True)
            )
            lines.sink_csv(out, include_header=False, quote_style="never")

    return work


def with_duckdb(task: str, cap: str, files: list[str]) -> Work:
    import duckdb
    import numpy as np

    def first_rows(source: str, key: str, options: str) -> str:
        numbered = f"SELECT *, row_number() OVER () AS n FROM {source}"
        firsts = f"SELECT DISTINCT ON ({key}) * EXCLUDE n FROM ({numbered}) ORDER BY n"
        return f"COPY ({firsts}) TO '/dev/stdout' ({options}, USE_TMP_FILE false)"

    queries = {
        "lines": first_rows(
            "read_csv(?, header=false, columns={line: text})", "line", "HEADER false"
        ),
        "csv": first_rows("read_csv(?)", "url", "HEADER"),
        "jsonl": first_rows("read_json(?)", "id", "FORMAT json"),
    }

    def work() -> None:
        with tempfile.TemporaryDirectory(dir=Path(files[0]).parent) as spill:
            database = duckdb.connect(config={"memory_limit": f"{cap}iB", "temp_directory": spill})
            database.execute("SET enable_progress_bar = false")
            if task in queries:
                database.execute(queries[task], files)
                return
            database.register(
                "ids", {"id": np.asarray(np.memmap(files[0], element_type(files[0]), "r"))}
            )
            result = database.execute("SELECT DISTINCT id FROM ids ORDER BY id").fetchnumpy()
            sys.stdout.buffer.write(np.asarray(result["id"]).data)

    return work


def main() -> None:
    name, task, cap, *files = sys.argv[1:]
    work = {"numpy": with_numpy, "polars": with_polars, "duckdb": with_duckdb}[name](
        task, cap, files
    )
    began = time.perf_counter()
    work()
    sys.stdout.flush()
    print(f"seconds {time.perf_counter() - began}", file=sys.stderr)


if __name__ == "__main__":
    main()
