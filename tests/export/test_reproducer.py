"""Reproducers are built and recorded on the null GPU, with and without their fix."""

import re
import shlex
import subprocess
from dataclasses import replace

import pytest

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.check.engine import check
from hipscope.tracer.export.reproducer import cpp, reproducer
from hipscope.tracer.loading import open_run
from hipscope.tracer.rocm.code.files.code_objects import CodeObject
from hipscope.tracer.storage.code import packed_code, unpacked_code
from hipscope.views.reports.bug_report import bug_report
from tests.nullgpu.rig import HIPSCOPE, TIMEOUT_S

pytestmark = pytest.mark.usefixtures("small_input_engine")

WORKLOADS = ["buried_faults", "blas_streams bug dot 2 2", "lt_padded short 256 16 32768"]
FAULTS = [
    ("stream-race", "decay / reverse"),
    ("stream-race", "hipMemsetAsync / ramp"),
    ("workspace-overlap", "rocblas_dot"),
    ("graph-stale-pointer", "argument 0 of ramp"),
    ("grid-mismatch", "ramp"),
    ("out-of-bounds", "ramp"),
    ("workspace-overrun", "Cijk"),
]
HOSTILE = 'x\\\n#error a ??/\n*/ " <script> [a](b) \u202e\r#error b \\'


def recorded(nullgpu, capture, commands, *options, **variables):
    """One recording of them all, since each costs seconds."""
    command = [HIPSCOPE, "record", "-o", capture, *options, "--", "sh", "-ec", "; ".join(commands)]
    subprocess.run(command, env=nullgpu.variables() | variables, capture_output=True, timeout=TIMEOUT_S, check=True)
    return open_run([capture])


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return tmp_path_factory.mktemp("reproducers") / "faulty"


@pytest.fixture(scope="module")
def run(nullgpu, capture):
    if not nullgpu.has("hipblaslt"):
        pytest.skip("needs hipBLASLt")
    return recorded(nullgpu, capture, [shlex.join(nullgpu.command(line)) for line in WORKLOADS])


def finding_of(run, rule, key):
    (found,) = (one for one in check(run).findings if one.rule == rule and one.key.startswith(key))
    return found


def built(nullgpu, made, folder):
    """Returns the command that runs it."""
    assert len(made.source.splitlines()) <= 120
    folder.mkdir()
    for name, data in {"repro.cpp": made.source.encode(), **made.code_objects}.items():
        (folder / name).write_bytes(data)
    nullgpu.host_program(folder, "-trigraphs", *re.match(r"// Build: hipcc (.*)", made.source)[1].split())
    return f"cd {shlex.quote(str(folder))}; ./repro"


def kernels_kept(made):
    (code,) = map(CodeObject, made.code_objects.values())
    return {name for name in code.symbols if any(code.read(code.exported[name].start, 16))}


@pytest.mark.nullgpu
def test_each_gives_its_finding_again_and_none_with_its_fix(nullgpu, run, tmp_path):
    findings, commands = [finding_of(run, *fault) for fault in FAULTS], []
    for number, finding in enumerate(findings):
        command = built(nullgpu, reproducer(run, replace(finding, title=HOSTILE)), tmp_path / str(number))
        commands += command, f"{command} --fix"
    again = check(recorded(nullgpu, tmp_path / "again", commands)).findings
    assert {(one.processes, one.severity, one.fingerprint) for one in again if one.rule != "slow-call"} == {
        ((2 * number,), one.severity, one.fingerprint) for number, one in enumerate(findings)
    }


@pytest.mark.nullgpu
def test_a_launch_keeps_its_arguments_and_only_its_kernels_code(run):
    made = reproducer(run, finding_of(run, *FAULTS[0]))
    assert "launch(reverse_kernel, 1, 256, 1024, stream2, buf1 + 64);" in made.source
    assert "launch(decay_kernel, 4, 256, 0, stream1, Struct<2>{1000, uint64_t(buf1)}, 0.9f);" in re.sub(
        r"0x[0-9a-f]+000003e8", "1000", made.source
    )  # the padding after `count` may hold anything
    assert kernels_kept(made) == {"_Z5decay6Vectorf", "_Z7reversePf"}


@pytest.mark.nullgpu
def test_a_race_between_library_calls_is_made_by_those_calls(run):
    made = reproducer(run, finding_of(run, "workspace-overlap", "rocblas_dot"))
    assert (made.build, made.code_objects) == ("hipcc repro.cpp -o repro -lrocblas", {})
    assert "CHECK(rocblas_sdot(handle1, 1048576, Array{buf1}, 1, Array{buf2}, 1, Array{buf3}));" in made.source


@pytest.mark.nullgpu
def test_the_hosts_early_read_comes_again_when_it_is_watched(nullgpu, tmp_path):
    run = recorded(nullgpu, tmp_path / "host", [shlex.join(nullgpu.command("host_races bug"))], "--watch-host")
    made = reproducer(run, finding := check(run).findings[0])
    assert (finding.rule, made.record) == ("host-race", "hipscope record --watch-host -- ./repro")
    command = built(nullgpu, made, tmp_path / "out")
    again = check(recorded(nullgpu, tmp_path / "again", [command, f"{command} --fix"], "--watch-host")).findings
    assert [(one.rule, one.processes) for one in again if one.rule != "slow-call"] == [("host-race", (0,))]


@pytest.fixture(scope="module")
def training(nullgpu, capture):
    commands = [shlex.join(nullgpu.command(f"training {mode}")) for mode in ("overflow 2", "masked 1", "bad-input 1")]
    return recorded(nullgpu, capture.with_name("training"), commands, "--values", **nullgpu.running_kernels("training"))


@pytest.mark.nullgpu
def test_made_up_inputs_give_the_nan_again(nullgpu, training, tmp_path):
    finding = finding_of(training, "bad-value", "normalise")
    made = reproducer(training, finding)
    assert "hipscope record --values -- ./repro" in bug_report(training, check(training), made)
    command = f"{built(nullgpu, made, tmp_path / 'out')} >printed"
    again = recorded(nullgpu, tmp_path / "again", [command], "--values", **nullgpu.running_kernels("training"))
    assert finding_of(again, "bad-value", "").fingerprint == finding.fingerprint
    assert "came from exponentiate" in finding_of(again, "bad-value", "").explanation
    assert re.match(r"Of 1000 results, [1-9]\d* are NaN", (tmp_path / "out/printed").read_text())


@pytest.mark.nullgpu
def test_a_kernel_that_only_a_later_process_launched_has_its_code(training):
    assert kernels_kept(reproducer(training, finding_of(training, "bad-value", "mask"))) == {"_Z4maskPfi"}


@pytest.mark.nullgpu
def test_an_uploaded_nan_is_refused(training):
    with pytest.raises(HipscopeError, match="No launch is seen to make it"):
        reproducer(training, finding_of(training, "bad-value", "hipMemcpy"))


@pytest.mark.nullgpu
def test_the_command_writes_the_folder_and_says_what_it_holds(run, capture, hipscope, tmp_path):
    result = hipscope("export", capture, "--to", "reproducer", "--finding", "grid-mismatch", "-o", tmp_path / "out")
    assert "holds kernel code" in result.err
    assert "made-up data" in result.err
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"repro.cpp", "README.md", "kernels-1.hsaco"}
    readme = (tmp_path / "out/README.md").read_text("utf-8")
    for fact in ("gfx90a", "HIP: ", "clang version", "expected 4×1×1", "hipcc repro.cpp -o repro", "./repro --fix"):
        assert fact in readme
    assert str(capture.parent) not in readme


@pytest.mark.nullgpu
def test_text_stays_text_in_the_report(run):
    made = reproducer(run, replace(finding_of(run, *FAULTS[0]), title=HOSTILE, explanation=HOSTILE))
    assert not re.search(r"(?m)^#error|(?<!\\)<script|\u202e|\[a\]\(", bug_report(run, check(run), made))


@pytest.mark.nullgpu
def test_pointers_in_device_memory_are_refused(run):
    with pytest.raises(HipscopeError, match="scatter follows pointers that lie in device memory"):
        reproducer(run, finding_of(run, "out-of-bounds", "scatter"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "has no kernel code. Record the program with `hipscope record`"),
        (("--finding", "9"), "There is no finding 9. Give --finding one of 1 (stream-race)"),
        (("--redact",), "--redact leaves out kernel code"),
    ],
)
def test_refusals_say_why_and_write_nothing(racy, hipscope, tmp_path, options, message):
    result = hipscope("export", racy.save(), "--to", "reproducer", *options, "-o", tmp_path / "out")
    assert result.status == 2
    assert message in " ".join(result.err.split())
    assert not (tmp_path / "out").exists()


def test_force_spares_a_folder_with_other_files(racy, hipscope, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/notes.txt").touch()
    result = hipscope("export", racy.save(), "--to", "reproducer", "--force", "-o", tmp_path / "out")
    assert "holds other files" in result.err


def test_a_name_cannot_leave_its_string_or_its_label():
    assert cpp.string('a"\\\n, é') == r'"a\042\134\012\054\040\303\251"'
    assert cpp.labelled("*/ exit(1), /*", "0") == "/*exit*/ 0"


def test_a_code_object_that_is_nearly_all_blank_opens_again():
    blank = bytes(65 << 20)
    assert unpacked_code(packed_code(blank)) == blank
