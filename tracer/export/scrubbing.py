"""Takes folders, addresses of machines, and the names of hosts and users out of text."""

import getpass
import re
import socket
from collections.abc import Iterable
from contextlib import suppress

import polars as pl

from hipscope.tracer.export.vocabulary import REMOVED
from hipscope.tracer.rocm.log_prefix import USUAL_HEAD
from hipscope.tracer.tables.agent import RECORD_HEAD

_ENDS_A_STEP = r"""\s/\\"'`,;:=<>\[\]|*"""
_STEP = rf"[^{_ENDS_A_STEP}()]+"
# A folder's name may have a few blanks. Words with dots are likelier a file's name and the sentence after it.
_WORD = rf"[^{_ENDS_A_STEP}.]+"
_FOLDER = rf"(?:{_STEP}|{_WORD}(?: {_WORD}){{1,3}})[/\\]+"
_BEFORE = r"""(^|[\s"'`,;:=(<>\[|*@])"""
# Each has two groups: what stays before the folders, and what stays after them.
_FOLDERS = (
    # From a root, a home or the working directory.
    rf"{_BEFORE}(?:[A-Za-z]:|~\w*|\.\.?)?[/\\]+(?:{_FOLDER})+()",
    # Before a file's name with an extension.
    rf"{_BEFORE}(?:{_STEP}[/\\]+)+({_STEP}\.[A-Za-z])",
    # Two or more, unless the first is a number, as in `9/0/10`.
    rf"{_BEFORE}\d*[^\d{_ENDS_A_STEP}()…][^{_ENDS_A_STEP}()]*[/\\](?:{_STEP}[/\\]+)+()",
)
# These have slashes and name nobody, and rules or readers need them. Meanwhile their slashes are a private character.
_KEPT = ("/dev/kfd", "Major/Minor/Stepping", *(f"{name}/library/" for name in ("rocblas", "hipblaslt", "hipsparselt")))
_SLASH = "\ue000"
_GROUP = "[0-9a-f]{1,4}"
# A shortened one is told from a C++ name by its first group, which is that of a global, local or link-local address.
_SHORT_IPV6 = rf"(?:[23][0-9a-f]{{2}}|f[cd][0-9a-f]|fe8)[0-9a-f](?::{_GROUP})*::(?:{_GROUP}(?::{_GROUP})*)?"
_IPV6 = rf"(?i:{_GROUP}(?::{_GROUP}){{7}}|{_SHORT_IPV6})"
_IP_ADDRESS = rf"(^|[^\w.-])(?:\d{{1,3}}(?:\.\d{{1,3}}){{3}}|{_IPV6})(\.?(?:$|[^\w.]))"

_NAME = r"([A-Za-z][\w.-]*\w)"
_KEY = r"(?i:\b(?:host|hostname|node|nodename|user|username|logname))\x22?"
_NAMING = (
    rf"[/\\](?:home\d*|[Uu]sers?|u|scratch|people)[/\\]+{_NAME}",
    rf"{_NAME}@[A-Za-z]",
    rf"\w@{_NAME}",
    rf"{_NAME}:\d+:\d+ \[\d+\] [NR]CCL",
    rf"\[{_NAME}:\d+(?::\d+:\d+)?\]",
    rf"(?:[A-Z][a-z]{{2}} [ \d]\d \d\d:\d\d:\d\d\S*|\d\dT[\d:.+Z-]+) {_NAME} (?:[^\s\[]+\[\d+\]|kernel):",
    rf"{_KEY} *= *\x22?{_NAME}",
    rf"{_KEY} *: *\x22?{_NAME}(?:$|[^\w .-]| +\w+[=:])",  # not the first word of a sentence
    rf"^{_NAME}: {USUAL_HEAD}",  # pdsh
    rf"\[(?:prterun|mpirun|mpiexec)-{_NAME}-\d+@",
    rf"(?:srun: error:|slurmstepd.* ON|on (?:node|host)) {_NAME}",
    rf"\[pod/{_NAME}",
)
# Too common in logs to say who anyone is, and taking them out would change what a line means.
_COMMON = frozenset(
    {"root", "user", "localhost", "amd", "amdgpu", "hip", "rocm", "gpu", "host", "device", "kernel", "error", "node"}
    | {"memory", "stream", "graph", "null", "void", "int", "float", "double", "long", "const", "rank", "pid", "tid"}
    | {"call", "enter", "made", "prepared", "intended", "exited", "runtime", "unknown", "fill", "free", "plt"}
)
_MOST_NAMES = 20_000

# The agent's records that hold the command line, a variable or a marker, and the first line of a kernel's source.
_AGENT_TEXT = rf"{RECORD_HEAD}(?:start|variable|mark|push|begin) (?:.*? )?text="
_FREE_TEXT = rf"({_AGENT_TEXT}|hiprtcCreateProgram \( ).*"


def names_in(texts: Iterable[pl.Series]) -> set[str]:
    """The hosts and users that the texts name in a recognisable place, and this machine's own."""
    found = {socket.gethostname()}
    with suppress(OSError, KeyError):
        found.add(getpass.getuser())
    any_place = "|".join(f"(?:{pattern})" for pattern in _NAMING)
    for text in texts:
        naming = text.filter(text.str.contains(any_place)).unique()
        for pattern in _NAMING if len(naming) else ():
            found.update(naming.str.extract_all(pattern).explode().str.extract(pattern).drop_nulls().unique())
    found |= {name.partition(".")[0] for name in found}
    # `[file.cpp:12]` looks like Open MPI's `[host:pid]`.
    sources = {name for name in found if re.search(r"\.(?:c|cc|cpp|cu|h|hpp|hip|py)$", name)}
    stems = {name.partition(".")[0] for name in sources}
    return {name for name in found - sources - stems if len(name) > 1 and name.lower() not in _COMMON}


class Scrubber:
    def __init__(self, names: Iterable[str]) -> None:
        # The longest first, so that `node7.example.org` goes as a whole.
        self._names = sorted(names, key=lambda name: (-len(name), name))[:_MOST_NAMES]
        spelled = "|".join(map(re.escape, self._names))
        # An underscore counts as a word's end, for names such as `run_alice.log`.
        self._name_pattern = rf"(^|[\W_])(?:{spelled})($|[\W_])"

    def scrubbed(self, text: pl.Series) -> pl.Series:
        """Most lines need nothing, so the patterns run only on those that may."""
        needs = text.str.contains(r"[/\\]|\d\.\d+\.\d+\.\d|[0-9a-fA-F]::|(?::[0-9a-fA-F]+){7}|^hipscope |hiprtcCreate")
        if self._names:
            needs |= text.str.contains_any(self._names)
        if not needs.any():
            return text
        places = needs.arg_true()
        return text.clone().scatter(places, self._changed(text.gather(places)))

    def _changed(self, text: pl.Series) -> pl.Series:
        text = text.str.replace(_FREE_TEXT, "${1}" + REMOVED)
        text = text.str.replace_many(list(_KEPT), [kept.replace("/", _SLASH) for kept in _KEPT])
        for pattern in _FOLDERS:
            text = text.str.replace_all(pattern, "${1}…" + _SLASH + "${2}")
        for _ in range(2):  # neighbours share the character between them
            text = text.str.replace_all(_IP_ADDRESS, "${1}[address]${2}")
            if self._names:
                text = text.str.replace_all(self._name_pattern, "${1}[name]${2}")
        return text.str.replace_all(_SLASH, "/", literal=True)


def without_folders(text: str) -> str:
    return str(Scrubber(()).scrubbed(pl.Series([text])).item())
