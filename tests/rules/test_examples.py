"""The example on each rule's page triggers that rule, and its repair passes. See docs/extending.md."""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import pytest

import hipscope
from hipscope.tracer.agent.recorder import Recorder
from hipscope.tracer.agent.values.options import ValueOptions
from hipscope.tracer.agent.variables import Layer
from hipscope.tracer.check.registry import builtin_rules, example_of
from hipscope.views.rule_page import rule_page
from tests.nullgpu.rig import HERE, HOME, TIMEOUT_S
from tests.support import ROOT

PRELUDE = Path(__file__).with_name("example_prelude.h").read_text()
MACHINES = {"host-access": {"small_bar": True}}
VALUES = {"bad-value": ValueOptions()}
SHIMS = {"graph-args-duplicated": "latest_graph_args"}


@dataclass(frozen=True)
class Variant:
    """The fenced blocks under one heading of an example."""

    rule: str
    heading: str
    cpp: str = ""
    sh: str = ""
    log: str = ""

    @property
    def name(self):
        return f"{self.rule}-{self.heading}".lower().replace("-", "_")


def variants_of(rule):
    """The repair keeps the code and the commands that it does not replace."""
    blocks = {}
    for heading, text in re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", example_of(rule) or "", re.M | re.S):
        blocks = blocks | {"log": ""} | dict(re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S))
        yield Variant(rule.id, heading, **blocks)


VARIANTS = [variant for rule in builtin_rules() for variant in variants_of(rule)]


def source_of(variants):
    """One program, which runs the variant that $EXAMPLE names. Kernels go before the statements."""
    lines = [PRELUDE]
    for variant in variants:
        paragraphs = variant.cpp.split("\n\n")
        kernels = [text for text in paragraphs if text.startswith("__global__")]
        statements = [text for text in paragraphs if text not in kernels]
        lines += f"namespace {variant.name} {{", f'#line 1 "{variant.name}"', *kernels
        lines += "struct Example : Given { void run() {", *statements, "}}; }"
    choices = (f'if (!strcmp(getenv("EXAMPLE"), "{one.name}")) {one.name}::Example().run();' for one in variants)
    return "\n".join([*lines, "int main() {", *choices, "}\n"])


def stored(variants, stack):
    """Named by its source's hash, so that it is compiled again only when an example changes."""
    source = "// options: -lrocblas\n" + source_of(variants)
    file = HOME / stack.name / f"examples-{sha256(source.encode()).hexdigest()[:12]}.cpp"
    if not file.exists():
        draft = file.with_suffix(f".{os.getpid()}")
        draft.write_text(source)
        draft.replace(file)
    return file


@pytest.fixture(scope="module")
def program(nullgpu):
    if not nullgpu.has("rocblas"):
        pytest.skip("needs a stack with rocBLAS")
    return nullgpu.built(stored([variant for variant in VARIANTS if variant.cpp], nullgpu))


def recorded(program, values):
    recorder = Recorder([str(program)], Path("capture"), layer=Layer.GPU, limit_bytes=1 << 30, values=values)
    recorder.start()
    assert recorder.finish().has_capture
    return [recorder.folder], recorder.wait()


def logged(variant, program, stack):
    """The commands find the program as ./app, and its source as app.cpp."""
    Path("app").symlink_to(program)
    Path("app.cpp").write_text(source_of([variant]))
    compiler = shlex.join([str(HERE / "nullgpu"), "hipcc", stack.name])
    script = f'hipcc() {{ rm app; LD_PRELOAD= NULLGPU_ARCHS=, {compiler} "$@" || exit; }}\n{variant.sh}'
    status = subprocess.run(["sh", "-c", script], timeout=TIMEOUT_S).returncode
    return sorted(Path().glob("*.log")), status


def verify(variant, inputs):
    # Any call can take a second on a busy machine.
    report = hipscope.check(*inputs, ignore=() if variant.rule == "slow-call" else ["slow-call"])
    expected = {variant.rule} if variant.heading == "Example" else set()
    assert {finding.rule for finding in report.findings} == expected, [finding.title for finding in report.findings]
    return report


@pytest.mark.parametrize("rule", builtin_rules(), ids=lambda rule: rule.id)
def test_a_rules_page_has_an_example_and_a_repair(rule):
    variants = list(variants_of(rule))
    assert [one.heading for one in variants] == ["Example", "Repair"], f"write tracer/rules/examples/{rule.id}.md"
    assert all(one.cpp or one.log for one in variants)
    assert all(block in rule_page(rule) for one in variants for block in (one.cpp, one.sh, one.log))


def test_every_example_has_a_rule():
    assert {file.stem for file in ROOT.glob("tracer/rules/examples/*")} <= {rule.id for rule in builtin_rules()}


@pytest.mark.parametrize("variant", [one for one in VARIANTS if one.log], ids=lambda one: one.name)
def test_the_log_shown(variant, tmp_path, small_input_engine):
    (tmp_path / "run.log").write_text(variant.log)
    report = verify(variant, [tmp_path / "run.log"])
    assert next(check.status for check in report.checks if check.rule == variant.rule) != "skipped"


@pytest.mark.nullgpu
@pytest.mark.parametrize("variant", [one for one in VARIANTS if not one.log], ids=lambda one: one.name)
def test_the_code_shown(variant, program, nullgpu, tmp_path, monkeypatch, small_input_engine):
    monkeypatch.chdir(tmp_path)
    variables = nullgpu.variables(**MACHINES.get(variant.rule, {})) | {"EXAMPLE": variant.name}
    if shim := SHIMS.get(variant.rule):
        variables["LD_PRELOAD"] += f":{nullgpu.shim(shim)}"
    if variant.rule in VALUES:
        variables |= nullgpu.running_kernels(stored([one for one in VARIANTS if one.cpp], nullgpu))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    inputs, status = logged(variant, program, nullgpu) if variant.sh else recorded(program, VALUES.get(variant.rule))
    assert status == 0 or variant.heading == "Example"
    verify(variant, inputs)
