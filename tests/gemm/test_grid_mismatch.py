from dataclasses import replace

import pytest

from hipscope.tracer.model.gemm.grid import grid_picture
from hipscope.tracer.model.gemm.table import gemms
from hipscope.tracer.rules.grid_mismatch import RULE
from tests.support.rules import outcome_in
from tests.support.tensile import SHORTNAME, Kernel, argument_lines, classic, legacy, lite, matmul_line, reduction


def checked(log, *kernels, form="plain"):
    """`form` is a kind of dump, `hip` for the HIP log alone, or `names` for that without arguments."""
    for kernel in kernels:
        if form in ("hip", "names"):
            kernel.launch(log, arguments=form == "hip")
        else:
            log.print(kernel.dump(form))
    return outcome_in(log.run(), RULE)


def verdicts(outcome):
    return [(finding.severity.value, finding.confidence.value, finding.title) for finding in outcome.findings]


@pytest.mark.parametrize("form", ["plain", "custom", "hip"])
@pytest.mark.parametrize(
    ("kernels", "effect"),
    [
        ([legacy()], "15 of 16 slices of K never run, so D"),
        (
            [legacy(SHORTNAME.format(0), 8192, 16, 65536, 0x110, (16, 16, 1), (512, 16)), reduction(8192, 16, 16)],
            "15 of 16 slices of K never run, so the PostGSU kernel adds stale workspace",
        ),
        (
            [legacy(SHORTNAME.format(1), 16384, 32, 4096, 0x102, (128, 2, 1), (128, 32)), reduction(16384, 32, 2)],
            "1 of 2 slices of K never run, so the PostGSU kernel adds stale workspace",
        ),
    ],
)
def test_hand_written_kernel_launched_with_one_slice(log, form, kernels, effect):
    main, *after = kernels
    x, y, _ = main.groups
    healthy = checked(log, *kernels, form=form)
    assert (verdicts(healthy), healthy.status) == ([], "ran")

    faulty = checked(log, main.on(x, 1, 1), *after, form=form)
    assert verdicts(faulty) == [("error", "proven", f"launched {x}×1×1 workgroups, expected {x}×{y}×1")]
    assert effect in faulty.findings[0].explanation
    assert faulty.findings[0].references[0].url.endswith("/12797")


@pytest.mark.parametrize("form", ["plain", "hip"])
@pytest.mark.parametrize(
    ("kernel", "wrong", "expected"),
    [
        (classic(batch=3, slices=4), (3, 8, 3), "4×8×3"),
        (classic(batch=3, slices=4), (4, 2, 3), "4×8×3"),
        (classic(batch=3, slices=4), (4, 8, 1), "4×8×3"),
        (lite(m=100, batch=2, slices=300), (8, 1, 1), "2400×1×1"),
        (lite(slices=2, tokens="ISA1201").on(4, 4, 1), (4, 1, 1), "4×4×1"),
        (lite(m=192, tokens="CD2_1").on(4, 2, 1), (2, 2, 1), "4×2×1"),
        (reduction(256, 64, 4), (15, 1, 1), "16×1×1"),
    ],
)
def test_each_family_and_axis(log, form, kernel, wrong, expected):
    assert verdicts(checked(log, kernel, form=form)) == []
    (finding,) = checked(log, kernel.on(*wrong), kernel.on(*wrong), form=form).findings
    assert (finding.severity, finding.count, finding.references) == ("error", 2, ())
    assert finding.title.endswith(f"expected {expected}")


@pytest.mark.parametrize("kernel", [lite(tokens="SK3"), classic(tokens="PK2"), classic(tokens="PBD1")])
def test_a_grid_that_the_gpu_decides_is_not_called_clean(log, kernel):
    outcome = checked(log, kernel.on(3, 1, 1))
    assert (verdicts(outcome), outcome.status) == ([], "partial")
    assert "stream-K or persistent" in outcome.reason


def test_grouped_gemm_is_checked_against_its_table(log):
    main = lite()
    sizes = {"size_0": 256, "size_1": 64, "size_2": 1, "size_3": 128}
    table = sizes | {f"{name}_1": size * 2 for name, size in sizes.items()}
    header = {"gemm_count": 1 << 30 | 2, "internalArgs": 1, "internalArgs1": 8, "argsPtr": 0x7F0000000000}
    grouped = Kernel(main.name, (16 + 128, 1, 1), header)
    log.print(f"Grouped gemm argsPtr kernels: \n{main.name}\n{argument_lines(table)}")
    assert verdicts(checked(log, grouped)) == []
    assert gemms(log.run()).select("m", "n", "k", "batch").rows() == [(256, 64, 128, 1), (512, 128, 256, 2)]
    assert checked(log, grouped.on(128, 1, 1)).findings[0].picture.expected == (144, 1, 1)


def test_header_declared_after_the_sizes_shifts_every_label(log):
    """ROCm 6.2 passes an 8-byte header first, but declares it last."""

    def launch(groups):
        real = lite(slices=2).arguments
        strides = [value for name, value in real.items() if name.startswith("stride")]
        values = [1, 0x802, 256, 32, 4096 << 32 | 1, real["ws_d"], real["ws_c"], real["a"]]
        values += [real["b"] & 0xFFFFFFFF, real["b"] >> 32, *strides, real["alpha"], 0]
        labels = [*list(real)[4:], "gemm_count", "internalArgs"]
        return Kernel(lite().name, groups, dict(zip(labels, values, strict=True)))

    assert verdicts(checked(log, launch((4, 4, 1)), form="hip")) == []
    assert checked(log, launch((4, 2, 1)), form="hip").findings[0].picture.expected == (4, 4, 1)


def test_rocm_57_prints_junk_above_narrow_values(log):
    kernel = classic(slices=2)
    junk = {name: value | 7 << 32 for name, value in kernel.arguments.items() if value < 1 << 32}
    assert verdicts(checked(log, kernel.having(**junk), form="hip")) == []
    assert gemms(log.run()).select("m", "n", "k", "split_k").rows() == [(256, 64, 512, 2)]


@pytest.mark.parametrize(
    ("kernels", "wrong", "severity"),
    [
        ([classic(slices=4)], (4, 2, 1), "error"),
        ([legacy()], (64, 1, 1), "warning"),
        ([legacy(SHORTNAME.format(0), 8192, groups=(16, 16, 1)), reduction(8192, 16, 16)], (16, 1, 1), "error"),
        ([lite(m=4096, slices=4), reduction(4096, 32, 4)], (128, 1, 1), "warning"),
    ],
)
def test_name_and_grid_alone(log, kernels, wrong, severity):
    healthy = checked(log, *kernels, form="names")
    assert (verdicts(healthy), healthy.status) == ([], "partial")
    (finding,) = checked(log, kernels[0].on(*wrong), *kernels[1:], form="names").findings
    assert (finding.severity, finding.confidence) == (severity, "likely")
    assert "This assumes" in finding.explanation
    assert finding.explanation.startswith(("y must", "This kernel", "A PostGSU", "The PostGSU"))


def test_logged_sizes_stand_in_for_arguments(log):
    log.print(matmul_line(256, 32, 4096))
    assert verdicts(checked(log, lite(), form="names")) == []
    log.print(matmul_line(256, 32, 4096))
    assert verdicts(checked(log, lite().on(7, 1, 1), form="names")) == [
        ("warning", "likely", "launched 7×1×1 workgroups, expected at least 8×1×1")
    ]


def test_halves_of_two_launches_are_no_error(log):
    log.call("hipDeviceSynchronize")
    log.print("...")
    spliced = replace(classic(), groups=(1, 1, 1))
    spliced.launch(log)
    del log.lines[-18:-15]
    assert [finding.severity for finding in outcome_in(log.run(), RULE).findings] == ["note"]


def test_arguments_that_start_again_are_no_proof(log):
    replace(classic(), groups=(1, 1, 1)).launch(log)
    first = next(index for index, line in enumerate(log.lines) if "Arg0:" in line)
    log.lines[first + 1 : first + 1] = log.lines[first + 1 : first + 6]
    (finding,) = outcome_in(log.run(), RULE).findings
    assert finding.confidence == "likely"
    assert "This assumes" in finding.explanation


def test_without_launches_the_check_is_skipped(log):
    log.lines = [matmul_line(256, 32, 4096)]
    assert outcome_in(log.run(), RULE).status == "skipped"


def test_a_healthy_launch_has_a_picture_too(log):
    log.launch("void scale(float*)")
    legacy().launch(log)
    run = log.run()
    (dispatch,) = gemms(run)["dispatch"]
    picture = grid_picture(run, dispatch)
    assert (picture.launched, picture.expected, picture.slices) == ((64, 16, 1), (64, 16, 1), 16)
    assert grid_picture(run, dispatch - 1) is None
