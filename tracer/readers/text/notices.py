"""ROCm's error texts that have no log prefix. They appear with logging off, and the rules read them in `messages`."""

NOTICES = "|".join(
    (
        r"Memory access fault by GPU",
        r"HW Exception by GPU",
        r"Memory critical error by agent",
        r"HSA_STATUS_ERROR",
        r"Device-side assertion",
        r"^\s*Kernel Name: ",
        r"roc(?:BLAS|blaslt) (?:error|warning|info)",
        r"\bhipError[A-Z]\w+",
        r"\bHIP error\b",
    )
)
