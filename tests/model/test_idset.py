import random

import pytest

from numaward.model.idset import EMPTY, MAX_ID, IdSet


@pytest.mark.parametrize(
    ("text", "members", "printed"),
    [
        ("", [], ""),
        ("\n", [], ""),
        ("0", [0], "0"),
        ("2-5,8\n", [2, 3, 4, 5, 8], "2-5,8"),
        ("8, 3,2-3", [2, 3, 8], "2-3,8"),
        (str(MAX_ID), [MAX_ID], str(MAX_ID)),
    ],
)
def test_lists_are_read_and_printed_as_the_kernel_does(text, members, printed):
    assert (list(IdSet.parse(text)), str(IdSet.parse(text))) == (members, printed)


@pytest.mark.parametrize("text", ["3-1", "-1", "1,,2", "a", "1-2-3", "1.5", "0-99999999999", "9" * 5000])
def test_malformed_lists_are_refused(text):
    with pytest.raises(ValueError, match=r"write it like 0-3,8|above the limit"):
        IdSet.parse(text)


def test_masks_span_words():
    assert list(IdSet.parse_mask("3,00000001\n")) == [0, 32, 33]


def test_the_empty_set_has_no_lowest_member():
    assert (EMPTY.lowest, bool(EMPTY), -1 in EMPTY) == (-1, False, False)


def test_it_behaves_as_a_set():
    chance = random.Random(1)
    for _ in range(300):
        first, second = (set(chance.sample(range(60, 70), chance.randint(1, 9))) for _ in range(2))
        a, b = IdSet(first), IdSet(second)
        assert (set(a | b), set(a & b), set(a - b)) == (first | second, first & second, first - second)
        assert (a <= b, a < b, a == b) == (first <= second, first < second, first == second)
        assert (len(a), a.lowest, 64 in a) == (len(first), min(first), 64 in first)
        assert {IdSet.parse(str(a)), a} == {a}
        assert IdSet.union([a, b]) == a | b
