import io
import zipfile
from dataclasses import replace

import pyarrow as pa
import pytest

from hipscope.tracer.storage import bundle as limits

CALLS = "part-0/calls-0.arrows"


@pytest.fixture
def bundle(racy, hipscope, tmp_path):
    path = tmp_path / "report.bin"
    assert hipscope("export", racy.save(), "--to", "bundle", "-o", path).status == 0
    return path


def with_member(bundle, name, content):
    with zipfile.ZipFile(bundle) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(bundle, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, data in (members | {name: content}).items():
            archive.writestr(member, data)
    return bundle


def stream(columns, **options):
    table, sink = pa.table(columns), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue()


def test_a_bundle_opens_by_content_and_gives_the_same_report(racy, bundle, hipscope):
    expected = hipscope("check", racy.path)
    racy.path.unlink()
    assert expected.status == 1
    assert hipscope("check", bundle) == expected


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("../outside", b"x", "is no name of a bundle's member"),
        ("part-0/../../outside", b"x", "is no name of a bundle's member"),
        ("hipscope.toml", b"x", "is no name of a bundle's member"),
        (CALLS, b"not arrow", "not a sound table"),
        (CALLS, stream({"id": [1]}, compression="zstd"), "not a plain table"),
        (CALLS, stream({"id": [[1]]}), "columns that no table has"),
        (CALLS, stream({"id": ["one"]}), "columns that no table has"),
        (CALLS, stream({"id": [1], "source": [7]}), "a source that is not there"),
        ("hipscope.json", b"{}", "report.bin is damaged"),
    ],
    ids=range(9),
)
def test_a_bundle_that_hipscope_did_not_write_is_refused(bundle, hipscope, name, content, reason):
    result = hipscope("check", with_member(bundle, name, content))
    assert result.status == 2
    assert reason in result.err


def test_the_limits_on_members_and_expansion_hold(bundle, hipscope, monkeypatch):
    monkeypatch.setattr(limits, "BUNDLE", replace(limits.BUNDLE, free_bytes=1 << 20))
    assert "over 500 times" in hipscope("check", with_member(bundle, "part-0/source-1.zst", bytes(20 << 20))).err
    monkeypatch.setattr(limits, "MOST_MEMBERS", 3)
    assert "over 3 members" in hipscope("check", bundle).err


def test_a_bundle_that_was_cut_short_says_so(bundle, hipscope):
    bundle.write_bytes(bundle.read_bytes()[:-100])
    result = hipscope("check", bundle)
    assert result.status == 2
    assert "damaged" in result.err
