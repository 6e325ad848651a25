import json
import zipfile

import polars as pl
import pytest

from hipscope.tracer.base.zstd import zstd
from hipscope.tracer.check.engine import check
from hipscope.tracer.export.redaction import redacted
from hipscope.tracer.export.scrubbing import Scrubber, names_in
from hipscope.tracer.loading import open_run
from tests.support import CAPTURES, SHARED
from tests.support.hiplog import HipLog

SECRETS = ("mallory", "moonshot", "gpu-box17", "10.1.2.3", "loss=0.25", "hunter2")


@pytest.fixture
def private(racy, tmp_path):
    racy.call("hipModuleLoad", "0x7ffc9370a910", "/home/mallory/moonshot/kernels.co")
    racy.print("loss=0.25 password hunter2")
    racy.print("gpu-box17:4242:4242 [0] NCCL WARN HIP failure at 10.1.2.3 for mallory")
    racy.print("hipscope 4242 7f51a27fe6c0 1 start text=./train --token hunter2")
    racy.print("hipscope 4242 7f51a27fe6c0 2 mark text=moonshot")
    racy.say("HIP Library Path: C:\\Users\\mallory\\moonshot\\amdhip64.dll")
    racy.lines[4] = f"loss=0.25{racy.lines[4]}"
    racy.lines = [f"Mar 11 08:14:52 gpu-box17 train[4242]: {line}" for line in racy.lines]
    racy.path = tmp_path / "moonshot-gpu-box17.log"
    return racy.save()


def everything_in(path):
    if path.is_dir():
        return "".join(everything_in(inner) for inner in path.iterdir())
    if path.suffix == ".parquet":
        return pl.read_parquet(path).write_csv()
    if not zipfile.is_zipfile(path):
        return path.read_text()
    with zipfile.ZipFile(path) as archive:
        members = ((name, archive.read(name)) for name in archive.namelist())
        return "".join(str(zstd.decompress(data) if name.endswith(".zst") else data) for name, data in members)


@pytest.mark.parametrize("target", ["bundle", "csv", "parquet", "perfetto"])
def test_nothing_private_is_left_in_any_target(private, hipscope, tmp_path, target):
    assert hipscope("export", private, "--to", target, "-o", tmp_path / "whole").status == 0
    assert "mallory" in everything_in(tmp_path / "whole")
    result = hipscope("export", private, "--to", target, "-o", tmp_path / "out", "--redact")
    assert result.status == 0
    assert "Warning" not in result.err
    left = everything_in(tmp_path / "out")
    assert [secret for secret in (*SECRETS, tmp_path.name) if secret in left] == []
    assert "kernels.co" in left


def test_a_redacted_bundle_still_quotes_its_evidence(private, hipscope, tmp_path):
    hipscope("export", private, "--to", "bundle", "-o", tmp_path / "out", "--redact")
    (finding,) = json.loads(hipscope("check", tmp_path / "out", "--format", "json").out)["findings"]
    assert any("twice(float*)" in item["text"] and item["file"] == "input-1" for item in finding["evidence"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("load /opt/x/lib.so: failed", "load …/lib.so: failed"),
        ("( 0x1, /data/My Big Project/k.co )", "( 0x1, …/k.co )"),
        ("src/solver/kernels.h:212: void f()", "…/kernels.h:212: void f()"),
        ("file:///srv/app#offset=4096", "file:…/app#offset=4096"),
        ("in /home/ada now", "in …/[name] now"),
        ("/opt/rocm/lib/rocblas/library/T.dat", "…/rocblas/library/T.dat"),
        ("ada@node7.example.org on node7", "[name]@[name] on [name]"),
        ("from 2001:db8::7 to [fe80::1%ib0]:22", "from [address] to [[address]%ib0]:22"),
        ("fd12:0:0:1:0:0:0:A, FD00::", "[address], [address]"),
        ("void face::add<cafe::bad>(), 12:30:45, 0000:c4:00.0", None),
        ("Tensile host: No devices found. No more", None),
        ("Memory Fault Error [host: helios, GPU index: 0]", "Memory Fault Error [host: [name], GPU index: 0]"),
        ("Gfx Major/Minor/Stepping: 9/0/10", None),
        ("Unable to open /dev/kfd, start/end = 1 / 2, libMIOpen.so.1.0.60201", None),
    ],
)
def test_scrubbing(text, expected):
    texts = pl.Series([text])
    assert Scrubber(names_in([texts])).scrubbed(texts).item() == (expected or text)


@pytest.mark.parametrize(
    "prefix", ["helios: ", "gpu-7: ", "[prterun-helios-100629@1,0]<stderr>: ", "[1,0][helios:4242]<stderr>: "]
)
def test_only_what_is_known_to_be_safe_stays_beside_an_error(log, hipscope, tmp_path, prefix):
    log.call("hipModuleLoad", "0x7ffc9370a910", "gpu-7.co" if "gpu" in prefix else "helios.co")
    log.say("hiprtcCreateProgram ( 0x7ffc9370a910, #define MOONSHOT 1")
    log.call("hipMalloc", "0x7ffc9370a910", 1 << 40, status="hipErrorOutOfMemory")
    log.print("patient 90210 of Zoë: HIP out of memory. Tried to allocate 1024.00 GiB in moonshot.py for 2001:db8::7")
    log.print("rocBLAS error: Could not initialize Tensile host: No devices found")
    log.say("hipFree: Returned hipSpassword hunter2")
    log.lines = [prefix + line for line in log.lines]
    result = hipscope("export", log.save(), "--to", "bundle", "-o", tmp_path / "out", "--redact")
    assert "findings" not in result.err
    left = everything_in(tmp_path / "out").lower()
    secrets = ("helios", "gpu-7", "patient", "90210", "zo\\xc3", "moonshot", "db8", "hunter2")
    assert [secret for secret in secrets if secret in left] == []
    assert "hip out of memory. tried to allocate 1024.00 gib" in left
    assert "tensile host: no devices found" in left


def test_ranks_named_only_by_their_files_stay_apart(tmp_path):
    for rank in (3, 1):
        log = HipLog(tmp_path / f"host{rank}-rank{rank}.err", release="6.4 level 3")
        log.enter("hipDeviceSynchronize")
        log.save()
    (tmp_path / "host3-rank3.out").write_text("Segmentation fault in secret\n")
    run = open_run([tmp_path])
    assert [process.rank for process in check(redacted(run)).processes] == [1, 3]
    assert findings(redacted(run)) == findings(run) != []


def findings(run):
    return [
        (one.rule, one.severity, one.confidence, one.count, one.processes, [item.line for item in one.evidence])
        for one in check(run).findings
    ]


def reference_inputs():
    faulty = (path for path in SHARED.glob("recorded/*/*/about.txt") if not path.read_text().startswith("verdict: ok"))
    one_of_each = {path.read_text().partition("\n")[0]: path.parent for path in sorted(faulty, reverse=True)}
    logs = [sorted(folder.glob("*.log*")) for folder in one_of_each.values()]
    pasted = sorted([*SHARED.glob("field/*.log"), *SHARED.glob("cases/reports/*")])
    logs += ([path] for path in pasted if not path.name.startswith(("ok-", "collective-", "never-written")))
    return [pytest.param(paths, marks=pytest.mark.shared, id="/".join(paths[0].parts[-2:])) for paths in logs]


@pytest.mark.parametrize("paths", [[CAPTURES / "heap-crash"], [CAPTURES / "split-k-grid"], *reference_inputs()])
@pytest.mark.usefixtures("small_input_engine")
def test_the_findings_stay_the_same(paths):
    run = open_run(paths)
    assert findings(redacted(run)) == findings(run) != []
