import errno
import gzip
from pathlib import Path

import pytest

from hipscope.tracer.readers.paths import distinct_inputs, stored_bytes, unpacked_bytes


def test_a_file_named_twice_is_one_input(log, tmp_path):
    path = log.save()
    (tmp_path / "same.log").symlink_to(path)
    assert distinct_inputs([path, tmp_path]) == [path]


def test_a_compressed_log_counts_as_larger_whatever_its_name(tmp_path):
    plain, packed = tmp_path / "plain.gz", tmp_path / "packed.log"
    plain.write_text("line\n")
    packed.write_bytes(gzip.compress(b"line\n"))
    assert unpacked_bytes(plain) == stored_bytes(plain)
    assert unpacked_bytes(packed) > stored_bytes(packed)


@pytest.mark.parametrize("command", ["check", "summary"])
def test_a_closed_folder_is_not_taken_for_a_full_disk(command, hipscope, tmp_path, monkeypatch):
    def refuse(folder):
        raise PermissionError(errno.EACCES, "Permission denied", str(folder))

    monkeypatch.setattr(Path, "iterdir", refuse)
    result = hipscope(command, tmp_path)
    assert result.status == 2
    assert f"Cannot read {tmp_path}: Permission denied. Check its permissions." in result.err
