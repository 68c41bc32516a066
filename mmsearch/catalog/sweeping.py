"""Commit to a SQLite file so that it holds one copy of each row, which `secure_delete` then erases.

When SQLite rearranges a page, it leaves old copies of rows in the page's unused middle, where they
outlive their deletion. Only VACUUM would clear them, and that rewrites the whole file. So after
each commit we zero the middle of the pages that it wrote, which SQLite never reads. The layouts
are those of https://www.sqlite.org/fileformat.html.
"""

import sqlite3
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

PAGE_NUMBER = np.dtype(">u4")
HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}  # by the first byte of each kind of b-tree page
# Other pages start with a page number, whose first byte is 0 or 1 in a file of up to this many.
MOST_PAGES = 2**25
LOCKED_BYTE = 2**30  # its page is unused, and Windows refuses to read it


def open_file(file: Path, seconds: float) -> sqlite3.Connection:
    connection = sqlite3.connect(file, timeout=seconds, check_same_thread=False)
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")
    # Spilling would shut readers out for the rest of a transaction, not only for its commit.
    connection.execute("PRAGMA cache_spill = OFF")
    return connection


def vacuum(connection: sqlite3.Connection, file: Path) -> None:
    """For a file that was written without this module."""
    connection.execute("PRAGMA cache_spill = ON")  # or all of the file would be held in memory
    connection.execute("VACUUM")
    connection.execute("PRAGMA cache_spill = OFF")
    commit(connection, file, all_pages=True)


def unswept_list(file: Path) -> Path:
    """It outlives a commit only after a kill. Any later commit, even of nothing, sweeps those."""
    return file.with_name(f"{file.name}-unswept")


def commit(connection: sqlite3.Connection, file: Path, *, all_pages: bool = False) -> None:
    journal, count = file.with_name(f"{file.name}-journal"), pragma(connection, "page_count")
    pages = np.arange(count + 1) if all_pages else _written_pages(journal, count)
    unswept = unswept_list(file)
    with unswept.open("ab") as listed:
        listed.truncate(listed.tell() - listed.tell() % PAGE_NUMBER.itemsize)
        listed.write(pages.astype(PAGE_NUMBER).tobytes())
    connection.commit()
    # Closing a file drops all of a process's locks on it, so no other thread may have one.
    connection.execute("BEGIN EXCLUSIVE")
    try:
        size, count = pragma(connection, "page_size"), pragma(connection, "page_count")
        if unswept.exists() and count < MOST_PAGES and not pragma(connection, "auto_vacuum"):
            pages = np.setdiff1d(np.fromfile(unswept, PAGE_NUMBER), LOCKED_BYTE // size + 1)
            with file.open("r+b", buffering=0) as opened:
                for page in pages[(pages > 1) & (pages <= count)].tolist():  # 1 has the schema
                    _zero_middle(opened, (page - 1) * size, size)
                unswept.unlink()
        else:
            unswept.unlink(missing_ok=True)
    finally:
        connection.rollback()


def _written_pages(journal: Path, count: int) -> np.ndarray:
    """Those that the open transaction has changed, added, or may have taken from the free list."""
    if not journal.exists() or not journal.stat().st_size:
        return np.empty(0, PAGE_NUMBER)
    words = np.memmap(journal, PAGE_NUMBER, "r")
    before, sector, size = words[4:7].tolist()
    records = words[sector // 4 :]  # each is a page's number, the page as it was, and a checksum
    length = size // 4 + 2
    records = records[: len(records) // length * length].reshape(-1, length)
    others = records[records[:, 1] < MOST_PAGES, 3:-1]  # among them, the lists of free pages
    free = others[(others > 1) & (others <= before)]
    return np.concatenate([records[:, 0], free, np.arange(before + 1, count + 1)])


def _zero_middle(file: BinaryIO, start: int, size: int) -> None:
    file.seek(start)
    page = file.read(size)
    if len(page) < size or (header := HEADER_BYTES.get(page[0])) is None:
        return
    cells, first_cell = struct.unpack_from(">HH", page, 3)
    begin, end = header + 2 * cells, first_cell or size
    if begin < end <= size and page.count(0, begin, end) < end - begin:
        pointers = struct.unpack_from(f">{cells}H", page, header)
        if min(pointers, default=size) >= end:  # a damaged page is left as it is
            file.seek(start + begin)
            file.write(bytes(end - begin))


def pragma(connection: sqlite3.Connection, name: str) -> int:
    return connection.execute(f"PRAGMA {name}").fetchone()[0]
