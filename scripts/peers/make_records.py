"""Writes the same records in each form that pyarrow and Python's own library save, in tests/data/records."""

import csv
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "data" / "records"
TEXTS = ['"Quoted," she said', "two\nlines\tand a tab", "caf\u00e9; \u4eca\u5929", " spaces ", None] * 30
ROWS = [{"id": number, "text": text and f"{text} {number}"} for number, text in enumerate(TEXTS)]


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    for name, delimiter, encoding in [
        ("rows.csv", ",", "utf-8"),
        ("semicolons.csv", ";", "utf-8-sig"),
        ("rows.tsv", "\t", "utf-16"),
    ]:
        with (FOLDER / name).open("w", newline="", encoding=encoding) as file:
            csv.writer(file, delimiter=delimiter).writerows([ROWS[0].keys(), *(row.values() for row in ROWS)])
    table = pa.Table.from_pylist(ROWS)
    pq.write_table(table, FOLDER / "rows.parquet", row_group_size=70, write_page_checksum=True)
    pq.write_table(
        table.set_column(1, "text", table["text"].dictionary_encode()),
        FOLDER / "categories.parquet",
        compression="zstd",
    )
    nested = [{"translation": {"de": row["text"], "en": "x"}, "tags": [1, 2]} for row in ROWS]
    pq.write_table(pa.Table.from_pylist(nested), FOLDER / "nested.parquet")


if __name__ == "__main__":
    main()
