"""The reader of records, on a sample of today's format and on torn and corrupt copies of it."""

import random
import shutil
from pathlib import Path

import pytest

from hipscope.tracer.base.findings import Status
from hipscope.tracer.check.engine import check
from hipscope.tracer.loading import open_run, save_capture
from hipscope.tracer.readers.recording import batches
from hipscope.tracer.storage.records import Block, open_records
from hipscope.tracer.tables.events import CALLS, DISPATCHES, KERNEL_ARGS

SAMPLE = Path(__file__).with_name("sample.rec")
"""Of `blas_streams bug dot 2 2` on the null GPU."""

pytestmark = pytest.mark.usefixtures("small_input_engine")


def blocks():
    with open_records(SAMPLE) as records:
        return list(records.blocks())


def tables(run):
    return [
        run.recorded(table).sort("line", maintain_order=True).collect().rows()
        for table in (CALLS, DISPATCHES, KERNEL_ARGS)
    ]


@pytest.mark.parametrize("sample", [SAMPLE, SAMPLE.with_suffix(".hipscope")])
def test_the_sample_and_its_capture_give_their_finding_with_its_lines(sample):
    finding = check(open_run([sample])).findings[0]
    assert finding.rule == "workspace-overlap"
    assert any(item.text.startswith("Dispatch ") and "rocblas_dot" in item.text for item in finding.evidence)


def test_batches_may_end_anywhere(monkeypatch):
    whole = tables(open_run([SAMPLE]))
    monkeypatch.setattr(batches, "BATCH_BYTES", 1)
    assert tables(open_run([SAMPLE])) == whole


@pytest.mark.parametrize("seed", range(8))
def test_a_torn_or_corrupt_file_keeps_its_start_and_is_never_clean(tmp_path, seed):
    chance, data = random.Random(seed), bytearray(SAMPLE.read_bytes())
    at = chance.randrange(len(bytes(blocks()[0])) + 1, len(data))
    data[at : None if seed % 2 else at + 1] = b"" if seed % 2 else bytes([data[at] ^ 1 << seed])
    (tmp_path / "hip_1.rec").write_bytes(data)
    run = open_run([tmp_path])
    assert "damaged" in run.sources[0].damage[0]
    names = [run.recorded(CALLS).sort("id").collect()["name"].to_list() for run in (run, open_run([SAMPLE]))]
    assert names[0] == names[1][: len(names[0])]
    assert Status.RAN not in {each.status for each in check(run).checks}


@pytest.mark.parametrize("seed", range(12))
def test_nonsense_with_a_right_checksum_breaks_nothing(tmp_path, seed):
    chance = random.Random(seed)

    def garbled(data, places):
        changed = bytearray(data)
        for _ in range(len(data) // 200 + 1 if data else 0):
            if (at := chance.randrange(len(data))) % 16 in places:
                changed[at] = chance.choice([0, 1, 10, 57, 255, chance.randrange(256)])
        return bytes(changed)

    # The last two bytes of a head are its size, which the block's own checks cover.
    changed = (Block(one.pid, garbled(one.heads, range(14)), garbled(one.payloads, range(16))) for one in blocks())
    (tmp_path / "hip_1.rec").write_bytes(b"".join(map(bytes, changed)))
    save_capture([tmp_path / "hip_1.rec"], tmp_path / "capture")
    run = open_run([tmp_path / "capture"])
    assert check(run).checks
    assert len(run.sources[0].lines.lines(1, 10_000)) == run.sources[0].lines.count


def test_a_pending_block_of_nonsense_is_passed_over(tmp_path):
    shutil.copy(SAMPLE, tmp_path / "hip_1.rec")
    (tmp_path / ".hip_1.rec.pending").write_bytes(bytes(8) + SAMPLE.read_bytes()[:5000])
    assert tables(open_run([tmp_path])) == tables(open_run([SAMPLE]))
