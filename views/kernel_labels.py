"""Short names that still tell a run's kernels apart, where whole names run to thousands of characters."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from tracer import naming

_MOST_WORDS = 2
_PLAIN_WORDS = {"void", "const", "std", "operator", "lambda", "anonymous", "namespace", "array", "unsigned"}


def kernel_labels(kernels: Sequence[str | None]) -> dict[str | None, str]:
    """The name without namespaces. Kernels that share it get the words that few of them have, or else a number."""
    alike: dict[str, list[str | None]] = defaultdict(list)
    for kernel in kernels:
        alike[naming.kernel(kernel).rpartition("::")[2]].append(kernel)
    labels: dict[str | None, str] = {}
    for name, group in alike.items():
        words = {kernel: _words(kernel or "") for kernel in group}
        uses = Counter(word for own in words.values() for word in own)
        taken = Counter[str]()
        for kernel, own in words.items():
            telling = sorted((word for word in own if uses[word] < len(group)), key=uses.__getitem__)[:_MOST_WORDS]
            label = f"{name} [{', '.join(telling)}]" if telling else name
            taken[label] += 1
            labels[kernel] = label if taken[label] == 1 else f"{label} #{taken[label]}"
    return labels


def _words(kernel: str) -> list[str]:
    """A Tensile kernel's parameters are between underscores. A word before `::` is mostly a namespace."""
    found = kernel.split("_") if "Cijk_" in kernel else re.findall(r"\b\w++(?!::)|\b\w++(?=\([^()]*\)::)", kernel)
    return [word for word in dict.fromkeys(found) if word not in _PLAIN_WORDS]
