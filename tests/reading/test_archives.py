"""A zip or tar file reads as the folder that it holds, and nothing in it reaches outside."""

import gzip
import io
import json
import shutil
import tarfile
import tempfile
import zipfile

import pytest

from hipscope.tracer.base.expansion import ExpansionLimit
from hipscope.tracer.readers import archives
from tests.support.hiplog import HipLog
from tests.support.programs import pipeline


@pytest.fixture
def faulty(log):
    return pipeline(log, waits=False).text.encode()


def zipped(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def tarred(path, members):
    """A member whose content is a str is a link."""
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
                archive.addfile(member)
            else:
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return path


def report(hipscope, path):
    return json.loads(hipscope("check", path, "--format", "json").out)


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "xztar", "bztar"])
def test_a_packed_folder_of_ranks(tmp_path, hipscope, form):
    (tmp_path / "job").mkdir()
    for rank in range(2):
        text = pipeline(HipLog(None, pid=100 + rank), waits=rank == 0).text
        (tmp_path / f"job/rank{rank}.log.gz").write_bytes(gzip.compress(text.encode()))
    packed = shutil.make_archive(tmp_path / "sent", form, tmp_path, "job")
    (race,) = [one for one in report(hipscope, packed)["findings"] if one["rule"] == "stream-race"]
    assert {item["file"] for item in race["evidence"]} == {f"{packed}/job/rank1.log.gz"}


@pytest.mark.parametrize(("pack", "folder"), [(tarred, "run.hipscope/"), (zipped, "run.hipscope/"), (zipped, "")])
def test_a_packed_capture(log, tmp_path, hipscope, pack, folder):
    capture = tmp_path / "capture"
    hipscope("import", pipeline(log, waits=False).save(), "-o", capture)
    files = [capture / "hipscope.json", capture / "checksums.json", *capture.glob("*/*")]
    members = {f"{folder}{file.relative_to(capture)}": file.read_bytes() for file in files}
    assert report(hipscope, pack(tmp_path / "sent", members)) == report(hipscope, capture)


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_no_name_leads_outside(tmp_path, hipscope, monkeypatch, faulty, pack):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    odd = ["../../../../out", "..\\..\\..\\..\\out", "run.log/inner", "x" * 300, "x/" * 2000 + "x", "."]
    members = {"run.log": faulty, f"{tmp_path}/out": b"rooted"} | dict.fromkeys(odd, b"odd")
    if pack is tarred:
        members |= {"link": str(tmp_path), "link/out": b"linked", "secret.log": str(tmp_path / "private.log")}
    (tmp_path / "private.log").write_text("Memory access fault by GPU node-2 on address 0x1000. Reason: Unknown.\n")
    found = report(hipscope, pack(tmp_path / "sent", members))
    assert [one["rule"] for one in found["findings"]] == ["stream-race"]
    assert len(found["problems"]) == len(odd)
    assert {path.name for path in tmp_path.iterdir()} == {"scratch", "sent", "private.log"}


def test_a_cut_archive_yields_what_it_holds(tmp_path, hipscope, faulty):
    path = tarred(tmp_path / "sent", {"run.log": faulty, "notes": b"x\n" * 100_000})
    path.write_bytes(path.read_bytes()[:-50_000])
    found = report(hipscope, path)
    assert found["findings"][0]["rule"] == "stream-race"
    assert "cut short" in found["problems"][0]


def test_what_cannot_be_unpacked_is_named(tmp_path, hipscope, faulty):
    inner = zipped(tmp_path / "inner", {"run.log": faulty}).read_bytes()
    (tmp_path / "cut").write_bytes(inner[:-30])
    causes = {
        tmp_path / "cut": "cut short",
        zipped(tmp_path / "nested", {"inner.zip": inner}): "a zip file within an archive",
        zipped(tmp_path / "bzip2", {"run.log": faulty}, zipfile.ZIP_BZIP2): "another way than deflate",
        zipped(tmp_path / "model.pt", {"model/data.pkl": b""}): "a file of tensors",
    }
    for path, cause in causes.items():
        result = hipscope("check", path)
        assert (result.status, cause in result.err) == (2, True), result.err


@pytest.mark.parametrize(
    ("members", "reason"),
    [
        ({"zeros": bytes(2 << 20)}, "expands to over"),
        ({f"{name}.gz": gzip.compress(bytes(400_000)) for name in "abc"}, "expands to over"),
        (dict.fromkeys("abcdef", b""), "over 5 members"),
    ],
    ids=["large", "compressed twice", "many"],
)
def test_limits(tmp_path, hipscope, monkeypatch, members, reason):
    monkeypatch.setattr(archives, "BUNDLE", ExpansionLimit(50, free_bytes=1 << 20))
    monkeypatch.setattr(archives, "MOST_MEMBERS", 5)
    result = hipscope("check", zipped(tmp_path / "bomb", members))
    assert (result.status, reason in result.err) == (2, True)
