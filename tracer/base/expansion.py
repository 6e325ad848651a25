"""How far packed input may expand, so that a small file cannot fill the memory or the disk. See docs/limits.md."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ExpansionLimit:
    times: int
    free_bytes: int
    """Any input may unpack to this much, however small it is."""

    def most_bytes(self, packed_bytes: int) -> int:
        return max(self.times * packed_bytes, self.free_bytes)


_LOG_TIMES = 500  # real logs shrink by up to about 100 times

COMPRESSED_FILE = ExpansionLimit(_LOG_TIMES, free_bytes=64 << 20)
BUNDLE = ExpansionLimit(_LOG_TIMES, free_bytes=256 << 20)
CAPTURE_TABLES = ExpansionLimit(2000, free_bytes=512 << 20)
OFFLOAD_BUNDLE = ExpansionLimit(1000, free_bytes=64 << 20)
