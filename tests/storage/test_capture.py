import json
import shutil

import pytest

from hipscope.tracer import loading
from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.check.engine import check
from hipscope.tracer.loading import open_run
from hipscope.tracer.query.catalog import TABLES, table
from hipscope.tracer.readers import text_logs as reader
from hipscope.tracer.storage import cache
from tests.support.programs import pipeline


@pytest.fixture
def capture(log, tmp_path, hipscope):
    assert hipscope("import", pipeline(log, waits=False).save(), "-o", tmp_path / "capture").status == 0
    return tmp_path / "capture"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit_manifest(capture, change):
    manifest = json.loads((capture / "hipscope.json").read_text())
    change(manifest)
    (capture / "hipscope.json").write_text(json.dumps(manifest))


def test_a_capture_holds_everything_and_can_be_moved(log, capture, tmp_path):
    direct = log.run()
    log.path.unlink()
    saved = open_run([capture.rename(tmp_path / "moved [1]")])
    assert [name for name in TABLES if not table(saved, name).collect().equals(table(direct, name).collect())] == []
    assert check(saved) == check(direct)
    assert saved.sources[0].lines.lines(1, 10_000) == log.lines


def test_a_capture_can_be_imported_again_beside_a_log(log, capture, tmp_path, hipscope):
    log.pid += 1
    log.lines.clear()
    hipscope("import", capture, pipeline(log, waits=True).save(), "-o", tmp_path / "both")
    assert table(open_run([tmp_path / "both"]), "processes").collect()["pid"].to_list() == [4242, 4243]


def test_nothing_is_overwritten_unasked(log, capture, hipscope):
    before = contents(capture)
    assert "--force" in hipscope("import", log.path, "-o", capture).err
    assert "is not a capture" in hipscope("import", capture, "-o", log.path, "--force").err
    assert (contents(capture), log.path.read_text()) == (before, log.text)
    assert hipscope("import", log.path, "-o", capture, "--force").status == 0


@pytest.mark.parametrize(
    ("failure", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "No space left on device"), 2)]
)
def test_a_failed_write_leaves_the_old_capture(log, capture, hipscope, monkeypatch, failure, status):
    def fail(*_):
        raise failure

    before = contents(capture.parent)
    monkeypatch.setattr(loading, "write_capture", fail)
    assert hipscope("import", log.path, "-o", capture, "--force").status == status
    assert contents(capture.parent) == before


def test_a_folder_that_appears_during_the_import_is_not_replaced(log, tmp_path):
    def appear(*_):
        (tmp_path / "out").mkdir(exist_ok=True)
        (tmp_path / "out/notes.txt").write_text("mine")

    with pytest.raises(HipscopeError, match="is not a capture"):
        loading.save_capture([pipeline(log, waits=False).save()], tmp_path / "out", appear)
    assert (tmp_path / "out/notes.txt").read_text() == "mine"


def test_a_newer_format_says_to_upgrade(capture, hipscope):
    edit_manifest(capture, lambda manifest: manifest.update(format_version=99))
    assert "Upgrade hipscope" in hipscope("check", capture).err


def point_outside(capture):
    shutil.copy(capture / "part-0/calls-0.arrow", capture.parent / "secret-0.arrow")
    edit_manifest(capture, lambda manifest: manifest["parts"][0]["batches"].update({"../../secret": 1}))


def link_outside(capture):
    (capture / "part-0/source-0.zst").rename(capture.parent / "secret")
    (capture / "part-0/source-0.zst").symlink_to(capture.parent / "secret")


@pytest.mark.parametrize(
    "damage",
    [
        point_outside,
        link_outside,
        lambda capture: (capture / "hipscope.json").write_text("[" * 100_000),
        lambda capture: edit_manifest(capture, lambda manifest: manifest.update(parts=[3])),
        lambda capture: edit_manifest(capture, lambda manifest: manifest["parts"][0].update(sources=[])),
        lambda capture: (capture / "part-0/calls-0.arrow").unlink(),
        lambda capture: (capture / "part-0/calls-0.arrow").write_bytes(b"ARROW1"),
        lambda capture: shutil.copy(capture / "part-0/messages-0.arrow", capture / "part-0/calls-0.arrow"),
        lambda capture: (capture / "part-0/source-0.zst").write_bytes(b"junk"),
    ],
)
def test_a_damaged_or_hostile_capture_is_refused(capture, hipscope, damage):
    damage(capture)
    result = hipscope("check", capture)
    assert result.status == 2
    assert "damaged" in result.err


@pytest.fixture
def parses(monkeypatch, tmp_path):
    """Makes every file count as large, and counts how often one is parsed."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(loading, "_IN_MEMORY_BYTES", 0)
    seen, parse = [], reader._parse
    monkeypatch.setattr(reader, "_parse", lambda *arguments: seen.append(1) or parse(*arguments))
    return seen


def test_the_cache_is_used_until_the_file_or_hipscope_changes(log, parses, monkeypatch):
    path = pipeline(log, waits=False).save()
    assert check(open_run([path])) == check(open_run([path]))
    assert len(parses) == 1
    path.write_text(log.text.replace("hipMemcpyAsync", "hipMemcpyQsync"))
    assert "stream-race" not in [finding.rule for finding in check(open_run([path])).findings]
    monkeypatch.setattr(cache, "_code_identity", lambda: "newer")
    open_run([path])
    assert len(parses) == 3


def test_an_entry_that_is_evicted_while_it_is_copied_does_no_harm(log, parses, monkeypatch):
    def half_copy(_part, folder):
        (folder / "source-0.zst").write_bytes(b"half")
        raise FileNotFoundError

    path = pipeline(log, waits=False).save()
    open_run([path])
    monkeypatch.setattr(cache, "copy_part", half_copy)
    run = open_run([path])
    assert run.sources[0].lines.lines(1, 10_000) == log.lines


def test_the_cache_keeps_the_latest_entries_that_fit(log, parses, monkeypatch, tmp_path):
    runs = [pipeline(log, waits=True).run()]
    entry_bytes = cache._size_bytes(tmp_path / "cache")
    monkeypatch.setattr(cache, "_limit_bytes", lambda: int(entry_bytes * 2.5))
    runs += (open_run([shutil.copy(log.path, tmp_path / f"copy{index}.log")]) for index in range(4))
    assert len(list((tmp_path / "cache/hipscope/parts").iterdir())) == 2
    assert len(table(runs[0], "dispatches").collect()) == 3
