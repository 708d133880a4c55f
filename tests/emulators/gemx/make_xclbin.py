"""Writes an xclbin for the emulated card, from a config_info.dat."""

import struct
import sys
from pathlib import Path

design = Path(sys.argv[1]).read_bytes()
header = bytearray(512)
struct.pack_into("8s", header, 0, b"xclbin2")
struct.pack_into("<Q", header, 304, len(header) + len(design))
struct.pack_into("64s", header, 352, b"emulated_u200")
Path(sys.argv[2]).write_bytes(header + design)
