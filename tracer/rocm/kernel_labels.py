"""Shortens kernel names to the part that tells them apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from hipscope.tracer.rocm.kernel_names import spelling
from hipscope.tracer.rocm.signatures import bare_name, short_name

_MOST_WORDS = 3
_LONGEST_WORD = 32
_OPERATION = re.compile(r"(?:(?<![\w&*>])&\(?(?:\w+::)*|\b(?=\w*Functor))(\w+)")
"""A function or a functor among the template arguments, which is what a generic kernel does."""
_FILLER = frozenset({"void", "const", "std", "at", "native", "anonymous", "namespace", "operator", "lambda", "detail"})


def kernel_labels(kernels: Iterable[str]) -> dict[str, str]:
    """A short label for each name. Only two demanglers' spellings of one name have the same."""
    names = sorted(set(kernels))
    families: dict[tuple[str, str], list[str]] = defaultdict(list)
    for kernel in {spelling(name): name for name in names}.values():
        families[_stem(kernel), _operation(kernel)].append(kernel)
    found = {}
    for (stem, operation), members in families.items():
        suffixes = _suffixes(members) if len(members) > 1 else [""]
        for kernel, suffix in zip(members, suffixes, strict=True):
            words = f"{operation} {suffix}".strip()
            found[spelling(kernel)] = f"{stem}<{words}>" if words else stem
    return {name: found[spelling(name)] for name in names}


def _operation(kernel: str) -> str:
    """The last is the innermost, as in `BinaryFunctor<float, MulFunctor<float>>`."""
    template_arguments = kernel.partition("<")[2].partition(">(")[0]
    return _clipped("".join(_OPERATION.findall(template_arguments)[-1:]))


def _suffixes(family: Sequence[str]) -> list[str]:
    """What tells each name from the others: its rare words, else the order of its words, else a number."""
    telling = [" ".join(words) for words in _telling_words(family)]
    for words in [words for words, count in Counter(telling).items() if count > 1]:
        twins = [index for index, own in enumerate(telling) if own == words]
        for index, parting in zip(twins, _where_they_part([family[index] for index in twins]), strict=True):
            telling[index] = f"{words} {parting}".strip()
    alike, seen = Counter(telling), Counter[str]()
    suffixes = []
    for words in telling:
        seen[words] += 1
        suffixes.append(f"{words} #{seen[words]}".strip() if alike[words] > 1 else words)
    return suffixes


def _stem(kernel: str) -> str:
    name = short_name(kernel)
    return (bare_name(kernel) or name) if len(name) > _LONGEST_WORD else name


def _telling_words(family: Sequence[str]) -> list[list[str]]:
    """For each name its rarest words, for as long as they rule out more of the others."""
    words = [_words(kernel) for kernel in family]
    holders: dict[str, set[int]] = defaultdict(set)
    for index, own in enumerate(words):
        for word in own:
            holders[word].add(index)
    found = []
    for own in words:
        rivals: set[int] | None = None
        chosen: list[str] = []
        for word in sorted(own, key=lambda word: (not word[0].isalpha(), len(holders[word]))):
            left = holders[word] if rivals is None else rivals & holders[word]
            if len(left) < (len(family) if rivals is None else len(rivals)):
                rivals = left
                chosen.append(word)
                if len(left) == 1 or len(chosen) == _MOST_WORDS:
                    break
        found.append([_clipped(word) for word in sorted(chosen, key=own.index)])
    return found


def _where_they_part(twins: Sequence[str]) -> list[str]:
    """For names that have the same words in another order: those at the first few places where any two differ."""
    words = [re.findall(r"\w+", kernel) for kernel in twins]
    places: list[int] = []
    kinds = 1
    for place in range(max(map(len, words))):
        if (more := len({tuple(tuple(own[at : at + 1]) for at in (*places, place)) for own in words})) > kinds:
            places, kinds = [*places, place], more
        if kinds == len(twins) or len(places) == _MOST_WORDS:
            break
    return [",".join(_clipped(own[place]) for place in places if place < len(own)) for own in words]


def _words(kernel: str) -> list[str]:
    """A name without template arguments, such as Tensile's, has its parameters between underscores."""
    words = re.findall(r"\w+" if "<" in kernel or "(" in kernel else r"[^\W_]+", kernel)
    return [word for word in dict.fromkeys(words) if word not in _FILLER]


def _clipped(word: str) -> str:
    half = _LONGEST_WORD // 2
    return word if len(word) <= _LONGEST_WORD else f"{word[:half]}…{word[-half:]}"
