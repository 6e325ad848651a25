"""The forms of RCCL's lines, and the guards around a flight recorder's pickle."""

import json
import os
import pickle
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hipscope
from hipscope.tracer.readers.collectives import plain_pickle
from tests.support.collectives import dump, entry, save

pytestmark = pytest.mark.usefixtures("small_input_engine")

OWN = "comm 0x5510 rank 1 nranks 2 cudaDev 1"
CALL = "count 48 datatype 9 op 0 root 0 comm 0x5510 [nranks=2] stream (nil)"
PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**64), 2**64) | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


def rows(path, columns):
    return hipscope.open(path).table("collectives").select(columns.split()).rows()


@pytest.mark.parametrize(
    ("start", "name", "communicator"),
    [
        ([f"{OWN} busId c000 localSize 360 used 4 bytes - Init COMPLETE"], "AllReduce", None),
        ([f"{OWN} busId c000 commId 0xab - Init START"], "mscclFuncAllReduce", "0xab"),
        ([f"[Rank 1] ncclCommInitRank {OWN} nvmlDev 1 busId c000 commId 0xab - Init START"], "AllReduce", "0xab"),
        (
            [
                "ncclCommInitRank comm 0x99 rank 3 nranks 4 cudaDev 1 nvmlDev 1 busId c000 commId 0xab - Init START",
                f"ncclCommSplit {OWN} nvmlDev 1 busId c000 parent 0x99 splitCount 2 color 7 key -3- Init START",
            ],
            "mscclpp_ncclAllReduce",
            "0xab/2.7",
        ),
    ],
)
def test_the_lines_of_other_releases(tmp_path, start, name, communicator):
    said = [*start, *[f"{name}: opCount 0 sendbuff 0x10 recvbuff 0x20 {CALL}"] * 2]
    log = save(tmp_path / "run.log", [f"node-1.lab:41:43 [1] NCCL INFO {line}" for line in said])
    assert rows(log, "communicator rank step operation size_bytes") == [
        (communicator, 1, step, "AllReduce", 96) for step in (1, 2)
    ]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(PLAIN, st.integers(2, 5))
def test_plain_data_loads_as_python_loads_it(value, protocol):
    assert plain_pickle.loads(pickle.dumps([value, value], protocol)) == [value, value]


def test_a_damaged_pickle_loads_or_is_refused():
    random, whole = Random(1), pickle.dumps(dump([entry(1), entry(2)], {"0": range(2)}), 2)
    refused = 0
    for _ in range(5000):
        data = bytearray(whole)
        data[random.randrange(len(data))] = random.randrange(256)
        try:
            plain_pickle.loads(bytes(data))
        except ValueError:
            refused += 1
    assert 0 < refused < 5000


def test_a_pickle_that_is_cut_anywhere_is_not_called_dangerous():
    for protocol in (2, 5):
        whole = pickle.dumps(dump([entry(300)], {"0": range(2)}), protocol)
        for end in range(len(whole)):
            with pytest.raises(ValueError) as refusal:
                plain_pickle.loads(whole[:end])
            assert refusal.type is ValueError


def test_a_pickle_that_calls_a_function_is_refused(tmp_path, hipscope):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "trace_0").write_bytes(pickle.dumps({"pg_config": Call()}))
    result = hipscope("check", tmp_path / "trace_0")
    assert result.status == 2
    assert "could run code. It was not loaded" in result.err
    assert not (tmp_path / "made").exists()


def test_a_few_bytes_cannot_ask_for_much_work(tmp_path):
    with pytest.raises(ValueError):  # a memo of two thousand million places
        plain_pickle.loads(b"\x80\x02]r\xff\xff\xff\x7f.")
    with pytest.raises(ValueError):  # keys with one hash
        plain_pickle.loads(pickle.dumps({(2**61 - 1) << shift: None for shift in range(99)}))
    nested = ()
    for _ in range(64):
        nested = nested, nested
    with pytest.raises(ValueError):  # as a key, it would be hashed for ever
        plain_pickle.loads(b"\x80\x02}" + pickle.dumps(nested, 2)[2:-1] + b"Ns.")
    (tmp_path / "trace_0").write_bytes(pickle.dumps(dump([entry(1)] * 100_000, {"0": range(2)})))
    assert rows(tmp_path / "trace_0", "step") == [(1,)]


def test_entries_with_wrong_values_are_left_out_and_counted(tmp_path):
    wrong = [None, -1, 1 << 70, 0.5, "x", [], [[-1]], [None], {}, {"a": 1}, True]
    entries = [entry(1) | {key: value} for key in entry(1) for value in wrong]
    (tmp_path / "rank1").mkdir()
    (tmp_path / "rank1/dump.json").write_text(json.dumps(dump([*entries, entry(2)], {"0": range(2)})))
    run = hipscope.open(tmp_path)
    assert run.table("collectives").select("rank", "step", "site").row(-1) == (1, 2, "train.py:10")

    assert "of its entries, which are damaged" in run.check().problems[0]
