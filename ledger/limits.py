"""Sizes past which input is refused. docs/reference/format.md lists them."""

EVENT_BYTES = 16 << 20
NESTING = 100
BLOB_BYTES = 512 << 20
NOTE_BYTES = 64 << 10

# A bundle may expand to the larger of these two. Real ones expand about tenfold.
BUNDLE_FLOOR_BYTES = 1 << 30
BUNDLE_RATIO = 200
