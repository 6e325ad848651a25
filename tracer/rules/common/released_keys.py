"""Keys that findings had in earlier releases. Baselines hold their digests, so these never change."""

RELEASED_RACE_NOTES = (
    "Lines are missing from the log between the two, and the wait may be among them.",
    "The log mixes processes or runs without telling them apart.",
    "One of the streams waits on a value in memory or a semaphore, which may order them.",
    "One of the streams launches a graph whose event, host or wait nodes may order them.",
    "A host function runs after the first. They are ordered if the host waits for a signal from it.",
    "The address is among the bytes of a struct argument, where it may be stale padding.",
    "The pointer may only mark the end of the range that the argument before it begins.",
    "Neither is known to write: a pointer that is not const may still be only read.",
    "Both may well write the same bytes, which does no harm.",
    "The kernel's integer arguments may be offsets that keep it to another part of the buffer.",
    "The kernel's bounds, flags, mask or indices may keep it from that part of the buffer.",
    "So small a part at the start of the buffer may be a halo, which the kernel leaves to another.",
    "Both kernels may write through atomics, or to different parts of the buffer.",
)
