"""The reference for SQL scripts: python run_sql.py LIBRARY SCRIPT < INPUT"""

import sys
from ctypes import CDLL, byref, c_char_p, c_void_p

ROW = 100
lib, db, statement = CDLL(sys.argv[1]), c_void_p(), c_void_p()
lib.sqlite3_errmsg.restype = lib.sqlite3_column_text.restype = c_char_p
with open(sys.argv[2], "rb") as file:
    script, given = file.read(), sys.stdin.buffer.read()
rest, failed = c_char_p(script), 0
lib.sqlite3_open(b":memory:", byref(db))
while rest.value and not failed:
    failed = lib.sqlite3_prepare_v2(db, rest, -1, byref(statement), byref(rest))
    if statement:
        for index in range(lib.sqlite3_bind_parameter_count(statement)):
            lib.sqlite3_bind_text(statement, index + 1, given, len(given), None)
        while lib.sqlite3_step(statement) == ROW:
            columns = range(lib.sqlite3_column_count(statement))
            row = [lib.sqlite3_column_text(statement, column) or b"" for column in columns]
            sys.stdout.buffer.write(b"|".join(row) + b"\n")
        failed = lib.sqlite3_finalize(statement)
if failed:
    sys.stderr.buffer.write(b"Error: " + lib.sqlite3_errmsg(db) + b"\n")
lib.sqlite3_close(db)
sys.exit(bool(failed))
