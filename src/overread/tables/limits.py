"""Sizes past which a file is refused, so that a wrong or hostile file cannot exhaust memory."""

MIB = 1024**2

MAX_TEXT_BYTES = 1024 * MIB
MAX_YAML_BYTES = 64 * MIB
MAX_XML_BYTES = 256 * MIB
# Workbooks and Parquet are compressed, so their limits apply to the unpacked size.
MAX_WORKBOOK_BYTES = 512 * MIB
MAX_PARQUET_BYTES = 8192 * MIB

MAX_ROWS = 5_000_000
MAX_COLUMNS = 100_000
MAX_CELLS = 50_000_000

MAX_LITERAL_CHARACTERS = 100_000
MAX_NESTING = 100
MAX_YAML_ALIASED_VALUES = 1_000_000
