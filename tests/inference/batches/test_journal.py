import pytest

from bayesrun import DataError
from bayesrun.inference.batches.folder import Journal

LINES = [{"plan": 1, "seed": 1}, {"fingerprint": "a", "x": "\n"}, {"fingerprint": "b"}]


def test_a_journal_cut_at_any_byte_keeps_its_whole_lines_and_carries_on(tmp_path):
    journal = Journal(tmp_path)
    for line in LINES:
        journal.add(line)
    content = journal.path.read_bytes()
    for size in range(len(content) + 1):
        journal.path.write_bytes(content[:size])
        Journal(tmp_path).add({"fingerprint": "c"})
        again, whole = Journal(tmp_path), content[:size].count(b"\n")
        expected = [*LINES[:whole], *[None] * (3 - whole), {"fingerprint": "c"}]
        assert [again.plan, *again.results("abc")] == expected


def test_a_damaged_plan_is_no_plan_and_a_newer_one_is_refused(tmp_path):
    journal = Journal(tmp_path)
    for seed in (111, 222):
        journal.add({"plan": 1, "seed": seed})
    journal.path.write_bytes(journal.path.read_bytes().replace(b":222", b":223"))
    assert Journal(tmp_path).plan is None
    with pytest.raises(DataError, match="newer"):
        journal.add({"plan": 2})
    with pytest.raises(DataError, match="newer"):
        Journal(tmp_path)
