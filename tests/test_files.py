import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beadtrace.errors import InputError
from beadtrace.files import quote_formulas, replacing, unquote_formulas


@given(st.lists(st.text(alphabet="'=+-@\t\ra1 ", max_size=5), min_size=1))
def test_no_quoted_cell_is_a_formula_and_quoting_can_be_undone(cells):
    table = pl.DataFrame({"name": cells})
    quoted = quote_formulas(table)
    assert not any(cell.startswith(tuple("=+-@\t\r")) for cell in quoted["name"])
    assert unquote_formulas(quoted).equals(table)


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    target = tmp_path / "result.txt"
    target.write_text("earlier")
    with pytest.raises(InputError, match="No space left"), replacing(target) as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
