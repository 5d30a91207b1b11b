import json


def test_negative_terms_parse_beside_options(cli):
    printed = json.loads(cli("soroban", "tag", 13, -6, "--json").out)
    assert printed["answer"] == 7
    assert printed["skills"] == [
        "basic.directAddition",
        "fiveComplements.4=5-1",
        "tenComplementsSub.-6=+4-10",
    ]


def test_the_bead_moves_are_printed(cli):
    assert "move the heaven bead to the bar.  -> 8" in cli("soroban", "tag", 3, 4).out


def test_a_negative_total_is_bad_input(cli):
    ran = cli("soroban", "tag", 3, -5)
    assert ran.code == 2
    assert "running total" in ran.err
