"""Builds the preloaded library on first use, so that installing hipscope needs neither a compiler nor ROCm."""

import atexit
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from hipscope.tracer.agent.wrappers import wrappers
from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.storage.atomic import replacing

SOURCES = Path(__file__).parent / "native"
FLAGS = (
    "-O2",
    "-std=gnu11",
    "-shared",
    "-fPIC",
    "-fvisibility=hidden",
    "-fasynchronous-unwind-tables",
    "-fopenmp-simd",
)
# Bound at once: binding a symbol late takes kilobytes of stack, which a signal handler may not have.
_LINKING = ("-ldl", "-pthread", "-Wl,-z,now", "-static-libgcc")
_NAME = "libhipscope.so"  # the library knows itself by this
_LEARNT = "hip-functions.txt"
_HIP_FUNCTION = re.compile(r"\bhip[A-Z]\w*", re.ASCII)
_COMPILERS = ("cc", "gcc", "clang", "amdclang", "/opt/rocm/llvm/bin/clang")


class NoLibraryError(HipscopeError):
    """The library cannot be had on this machine. Recording goes on without it."""


def preload_library(*, watches_host: bool = False) -> Path:
    """The library, from the cache or built now. Only one that `watches_host` has the code that protects pages."""
    if (platform.system(), platform.machine(), platform.libc_ver()[0]) != ("Linux", "x86_64", "glibc"):
        raise NoLibraryError("It is for x86-64 Linux with glibc, as ROCm is.")
    generated = wrappers(_learnt_functions())
    more = ["-DWATCH_HOST", *sorted(map(str, SOURCES.glob("watch/*.c")))] if watches_host else []
    folder = user_cache_path("hipscope") / f"agent-{_fingerprint(generated)}{'-watch' * watches_host}"
    if not (folder / _NAME).is_file() or not _can_be_preloaded(folder):
        compiler = _compiler()
        folder = _writable(folder)
        _build([*compiler, *more], generated, folder / _NAME)
    return folder / _NAME


def learn_functions(names: Iterable[str]) -> None:
    """Has the next library hook these functions of a newer runtime too."""
    if new := sorted(set(names) - set(_learnt_functions())):
        with suppress(OSError), (user_cache_path("hipscope") / _LEARNT).open("a", encoding="ascii") as file:
            file.write("".join(f"{name}\n" for name in new))


def _learnt_functions() -> list[str]:
    try:
        return sorted(set(_HIP_FUNCTION.findall((user_cache_path("hipscope") / _LEARNT).read_text("latin-1"))))
    except OSError:
        return []


def _fingerprint(generated: str) -> str:
    """A home folder may be shared by nodes with different C libraries."""
    digest = hashlib.sha256(repr((FLAGS, _LINKING, platform.libc_ver(), generated)).encode())
    for source in sorted(SOURCES.rglob("*.[ch]")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def _compiler() -> list[str]:
    if named := shlex.split(os.environ.get("CC", "")):
        if not shutil.which(named[0]):
            raise NoLibraryError(f"CC names {named[0]}, which is not installed. Set CC to a C compiler, or unset it.")
        return named
    for name in _COMPILERS:
        if found := shutil.which(name):
            return [found]
    raise NoLibraryError("There is no C compiler. Install gcc or clang, or name one in CC; it is needed only once.")


def _can_be_preloaded(folder: Path) -> bool:
    """LD_PRELOAD splits at blanks and colons, and has no way to quote them."""
    return not re.search(r"[\s:]", str(folder)) and not os.statvfs(folder).f_flag & os.ST_NOEXEC


def _writable(folder: Path) -> Path:
    """The cache folder or, failing that, one that lasts as long as this process."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK) and _can_be_preloaded(folder):
            return folder
    except OSError:
        pass
    try:
        scratch = Path(tempfile.mkdtemp(prefix="hipscope-"))
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
        if _can_be_preloaded(scratch):
            return scratch
    except OSError:
        pass
    raise NoLibraryError(f"{folder} cannot hold a library. Set XDG_CACHE_HOME to a folder that allows programs.")


def _build(compiler: list[str], generated: str, library: Path) -> None:
    """Each rank of a job may build at the same time, so the library appears whole or not at all."""
    sources = sorted(map(str, SOURCES.glob("*.c")))
    try:
        with replacing(library) as draft:
            (source := draft.with_name("wrappers.c")).write_text(generated, "ascii")
            command = [*compiler, *FLAGS, f"-I{SOURCES}", *sources, str(source), "-o", str(draft), *_LINKING]
            result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
            if result.returncode != 0 or not draft.is_file():
                said = next((line for line in result.stderr.splitlines() if "error" in line), result.stderr.strip())
                raise NoLibraryError(f"{compiler[0]} could not build it ({said[:300]}). Name another compiler in CC.")
    except OSError as error:
        raise NoLibraryError(f"It could not be built: {error}. Free some space, or set XDG_CACHE_HOME.") from error
