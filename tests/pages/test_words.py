from beadtrace.pages import words


def test_a_missing_number_is_a_dash_and_never_zero():
    for show in (words.count, words.percent, words.fixed, words.signed, words.points):
        assert show(None) == show(float("nan")) == words.MISSING


def test_numbers_read_as_in_print():
    assert words.count(1234567.4) == "1,234,567"
    assert words.signed(-0.0001) == "+0.000"
    assert words.points(-0.052) == "\N{MINUS SIGN}5.2"
    assert [words.plural(number, "KC") for number in (0, 1, 2)] == ["0 KCs", "1 KC", "2 KCs"]
    assert [words.listed([*"abc"][:size]) for size in range(4)] == [
        "",
        "a",
        "a and b",
        "a, b and c",
    ]
