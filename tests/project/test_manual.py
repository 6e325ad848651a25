"""The manual's commands run, print what it shows, and its links lead somewhere."""

import re
import shlex
from itertools import takewhile
from pathlib import Path

import click
import pytest

from hipscope.views.cli import cli
from tests.support import CAPTURES, ROOT
from tests.support.hiplog import HipLog
from tests.support.profiles import rocprofv3_csv
from tests.support.programs import pipeline

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), CAPTURES / "README.md"]
COMMAND = re.compile(r"^    (?:scripts/)?hipscope (.*)|`hipscope (demo.*?)`", re.MULTILINE)
NEEDS_MORE = {"record", "reproducer", "--scheduler", "--follow", "--compare"}  # a GPU, a cluster or a terminal
SOURCE_FILE = re.compile(r"(?<=[ `(])\w+(?:/\w+)+\.(?:py|c)\b")


def text_of(page):
    return page.read_text("utf-8")


def words_of(command):
    return list(takewhile(lambda word: word not in ("|", ">"), shlex.split(command, comments=True)))


def squeezed(text):
    return " ".join(text.split())


def transcripts():
    for page in PAGES:
        for block in re.findall(r"```console\n(.*?)```", text_of(page), re.DOTALL):
            for transcript in block.split("$ hipscope ")[1:]:
                command, *shown = transcript.splitlines()
                yield pytest.param(command, shown, id=command[-40:])


@pytest.mark.parametrize(("command", "shown"), list(transcripts()))
def test_a_transcript_is_what_hipscope_prints(command, shown, hipscope, monkeypatch):
    monkeypatch.chdir(ROOT)
    result = hipscope(*words_of(command))
    assert result.err == ""
    assert [line for line in shown if squeezed(line) not in squeezed(result.out)] == []


@pytest.fixture
def readers_files(tmp_path, monkeypatch):
    """The files that the manual's examples name."""
    monkeypatch.chdir(tmp_path)
    for name in ("run", "good", "bad", "logs/rank0", "rocm-6.4/run", "rocm-7.2/run"):
        Path(name).parent.mkdir(exist_ok=True)
        pipeline(HipLog(Path(f"{name}.log")), waits=name != "bad").save()
    for name in ("capture", "app.hipscope"):
        Path(name).symlink_to(CAPTURES / "healthy")
    Path("profile").mkdir()
    rocprofv3_csv(Path("profile"))


@pytest.mark.parametrize("page", [page for page in PAGES if COMMAND.search(text_of(page))], ids=lambda page: page.stem)
def test_the_commands_run(page, hipscope, readers_files):
    hipscope("check", "logs", "--write-baseline", "known.json")
    for found in COMMAND.finditer(text_of(page)):
        words = words_of((found[1] or found[2]).replace("NAME", "healthy"))
        if "--binary" in words:  # it needs a program with GPU code
            words[words.index("--binary") : words.index("--binary") + 2] = []
        if NEEDS_MORE.isdisjoint(words):
            result = hipscope(*words)
            assert result.status in (0, 1), f"{found[0]}\n{result.err}"
        else:
            command = cli.get_command(click.Context(cli), words[0])
            (command or cli.get_command(click.Context(cli), "open")).make_context("", words[bool(command) :])


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", text_of(page)):
        name, _, anchor = link.partition("#")
        yield link, (page.parent / name).resolve() if name else page, anchor


def test_the_links_resolve():
    broken = [
        f"{page.name}: {link}"
        for page in PAGES
        for link, target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(ROOT.glob("docs/*.md")) <= {target for _, target, _ in links_of(ROOT / "README.md")}


def test_the_source_files_that_are_named_exist():
    """A path may be given by its end, as `panels/listing.py`."""
    files = [path for top in ("tracer", "views", "tests", "benchmarks") for path in (ROOT / top).rglob("*.*")]
    sources = [path for path in files if path.suffix in (".py", ".c", ".h") and not path.is_relative_to(ROOT / "tests")]
    named = {name for file in (*PAGES, *sources) for name in SOURCE_FILE.findall(text_of(file))}
    assert {name for name in named if not any(str(path).endswith(f"/{name}") for path in files)} == set()
