"""The bytes of small Parquet files, workbooks and images."""

import io

import openpyxl
import pyarrow
import pyarrow.parquet


def parquet(rows, **options):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), saved := io.BytesIO(), **options)
    return saved.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def png(number):
    """Return 48 bytes that start as a PNG file does. A scripted server looks no further."""
    return b"\x89PNG\r\n\x1a\n" + bytes([number]) * 40
