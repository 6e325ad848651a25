import re
from pathlib import Path

import pytest

import hipscope
from hipscope.tracer.check.registry import builtin_rules
from hipscope.views import manual
from tests.support import ROOT
from tests.support.hiplog import Value

DOCS = ROOT / "docs"


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / "scripting.md").read_text("utf-8"), re.DOTALL)


def test_the_generated_pages_are_current():
    pages = [DOCS / "commands.md", DOCS / "tables.md", *DOCS.glob("rules/*.md")]
    written = {page.relative_to(DOCS).as_posix(): page.read_text("utf-8") for page in pages}
    assert written == manual.pages(), "run scripts/make-docs"


def test_writing_them_removes_only_the_page_of_a_rule_that_is_gone(tmp_path):
    manual.write(tmp_path)
    (tmp_path / "rules/stream-race.md").rename(tmp_path / "rules/gone.md")
    (tmp_path / "rules/notes.md").write_text("Mine.")
    manual.write(tmp_path)
    assert {f"rules/{page.name}" for page in tmp_path.glob("rules/*")} - set(manual.pages()) == {"rules/notes.md"}


@pytest.mark.parametrize("rule", builtin_rules(), ids=lambda rule: rule.id)
def test_every_rule_is_documented(rule):
    assert rule.summary.strip()
    assert "\n" not in rule.summary
    assert len(rule.doc.split("\n\n")) > 1, "say what it finds, what it needs and when it is silent"


def test_the_examples_in_the_manual_work(log):
    buffer = log.malloc()
    for _ in range(2):
        log.launch("scale(float*, int)", buffer, Value(1000), grid=(3, 1, 1))
    Path("hipscope.toml").write_text(*examples("toml"))
    run = hipscope.open(log.save(), config="hipscope.toml")
    assert [finding.rule for finding in run.check().findings] == ["grid-mismatch"]
    assert run.query(*examples("sql"))["value"].to_list() == [buffer, buffer]
    names = {}
    for source in examples("python"):
        exec(source, names)
    assert len(names["RULE"].check(run).findings) == 2
