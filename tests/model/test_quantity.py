import random

import pytest

from numaward.model.quantity import Quantity


@pytest.mark.parametrize(
    ("text", "milli"),
    [
        ("2", 2000),
        (" 500m ", 500),
        (".5", 500),
        ("5.", 5000),
        ("+1", 1000),
        ("007", 7000),
        ("0.1m", 1),
        ("-0.1m", -1),
        ("1.0005", 1001),
        ("1n", 1),
        ("1.5Gi", 1536 * 2**20 * 1000),
        ("0.1Gi", 107374182400),
        ("1E", 10**21),
        ("1E3", 10**6),
        ("25e-2", 250),
        ("100Ei", (2**63 - 1) * 1000),
        ("Gi", 0),
    ],
)
def test_quantities_are_exact_and_round_away_from_zero(text, milli):
    assert Quantity.parse(text).milli == milli


@pytest.mark.parametrize("text", ["", "1K", "1 Gi", "1e", "1e1.5", "1e3Mi", "0x10", "1_000", "1,5", "NaN"])
def test_malformed_quantities_are_refused(text):
    with pytest.raises(ValueError, match="is not a quantity; write"):
        Quantity.parse(text)


@pytest.mark.parametrize(("text", "advice"), [("4GB", "4G or 4Gi"), ("512mi", "512M or 512Mi"), ("1K", "1k or 1Ki")])
def test_a_near_miss_gets_its_right_spellings(text, advice):
    with pytest.raises(ValueError, match=f"write {advice}$"):
        Quantity.parse(text)


@pytest.mark.parametrize(("text", "limit"), [("1e999999999", "limit of 100"), ("1" * 101, "at most 100")])
def test_huge_quantities_are_refused(text, limit):
    with pytest.raises(ValueError, match=limit):
        Quantity.parse(text)


@pytest.mark.parametrize("text", ["0", "4", "1000", "1500m", "512Mi", "2G", "-1Gi"])
def test_usual_spellings_are_kept(text):
    assert str(Quantity.parse(text)) == text


def test_what_is_printed_reads_back():
    chance = random.Random(1)
    for _ in range(500):
        quantity = Quantity(chance.randint(-999, 999) * chance.choice([1000, 1024]) ** chance.randint(0, 5))
        assert Quantity.parse(str(quantity)) == quantity


def test_units_round_up():
    assert [Quantity(milli).units for milli in (0, 1, 1000, 1001)] == [0, 1, 1, 2]


@pytest.mark.parametrize("text", ["1e100", str(2**63), str(-(2**70))])
def test_what_a_binary_suffix_would_cap_is_not_spelt_with_one(text):
    assert Quantity.parse(str(Quantity.parse(text))) == Quantity.parse(text)
