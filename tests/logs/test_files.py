"""Files as people save them, and files past the limits."""

import bz2
import gc
import gzip
import io
import lzma
import os
import zipfile
from datetime import datetime
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import fsspec
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from beadtrace import InputError
from beadtrace.logs import read, read_cells, read_table, read_with_summary
from beadtrace.logs.detection import detect
from beadtrace.logs.options import Options
from beadtrace.logs.tabular import open_table, text_cells
from tests.logs.samples import TEXTS

CLEAN = 'student,kc,seconds,correct\n007,"é, b",1.5,1\n7,c,1200.25,0\n'


def zipped(**members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def workbook(*tabs):
    packed = io.BytesIO()
    with xlsxwriter.Workbook(packed, {"default_date_format": "d/m/yy"}) as book:
        for cells in tabs:
            sheet = book.add_worksheet()
            for place, row in cells.items():
                sheet.write_row(place, row)
    return packed.getvalue()


SAVED = {
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "title": "Export of 3 May\n\n" + CLEAN + "\n,,,\n  \n",
    "header case": CLEAN.replace("student,kc", "Student ,KC"),
    "separate accents": CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}"),
    "spaces": 'student, kc, seconds, correct\n007, "é, b", 1.5, 1\n 7 , c, 1200.25, 0\n',
    "european": "sep=;\nstudent;kc;seconds;correct\n007;é, b;1,5;TRUE\n7;c;1.200,25;0,0\n",
    "total": CLEAN + "Total,,1201.75,1\n\n",
    "markdown": f"```csv\n{CLEAN}```\n",
    "no-break space": CLEAN.replace(", b", ",\N{NO-BREAK SPACE}b"),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "quoted tabs": '"student"\tkc\tseconds\tcorrect\n"007"\t"é, b"\t1.5\t1\n7\tc\t1200.25\t"0"\n',
    "line in a cell": 'student\tkc\tseconds\tcorrect\tx\n007\té, b\t1.5\t1\t"a\tb\nc"\n'
    "7\tc\t1200.25\t0\t\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "R's row names": '"student" "kc" "seconds" "correct"\n"1" "007" "é, b" 1.5 1\n'
    '"2" "7" "c" 1200.25 0\n',
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(log=CLEAN, readme="Terms of use\nNone.\n"),
    "excel": workbook(
        {"A1": ["Read me"]},
        {
            "A1": ["Title"],
            "B3": ["student", "kc", "seconds", "correct"],
            "B4": ["007", "é, b", 1.5, True],
            "B5": [7, "c", 1200.25, False],
        },
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_however_it_was_saved_a_log_reads_the_same(load, way):
    assert load(SAVED[way]).rows() == [
        ("007", True, ["é, b"], "all", 0, 1.5),
        ("7", False, ["c"], "all", 1, 1200.25),
    ]


@pytest.mark.parametrize(
    "written",
    [
        *("2024-03-14T15:09:00", "2024-03-14 15:09", "2024-03-14T16:09:00.000+01:00"),
        *("2024-03-14T15:09:00Z", "2024/03/14 15:09:00", "3/14/2024 3:09 PM", "14/03/24 15:09"),
        *("14.03.2024 15:09", "14 Mar 2024 15:09", "March 14, 2024 3:09:00 PM"),
        *("1710428940", "1710428940000", "45365.63125"),
        *("202403141509", "20240314T150900Z", "Thursday, 14 March 2024,  3:09 pm"),
        *("2024-03-14 15:09:00:000", "2024-03-14 10:09:00 -0500"),
        *("2024-03-14 16:09:00 CET", "2024-03-14 11:09 am EDT", "14 mars 2024 15:09"),
    ],
)
def test_spellings_of_a_time(load, written):
    log = load(f'student,time,correct\na,"{written}",1\na,.,1\n')
    assert log["time"].to_list() == [datetime(2024, 3, 14, 15, 9), None]


def test_whole_day_numbers_are_days(load):
    assert load("student,time,correct\na,45365,1\n")["time"][0] == datetime(2024, 3, 14)


def test_excel_dates_and_every_tab_that_is_a_log(load):
    when, header = datetime(2024, 3, 4, 15, 9), ["student", "time", "correct"]
    log = load(workbook({"A1": header, "A2": ["a", when, 1]}, {"A1": header, "A2": ["b", when, 0]}))
    assert log["student", "time"].rows() == [("a", when), ("b", when)]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("beadtrace.logs.tabular.sources.BLOCK_BYTES", 64)
    monkeypatch.setattr("beadtrace.logs.pipeline._ROWS_AT_ONCE", 1)


def test_one_late_date_settles_the_whole_column(load, small_blocks):
    log = load("student,time,correct\n" + "a,2/1/2024,1\n" * 30 + "a,13/1/2024,1\n")
    assert log["time"].dt.month().to_list() == [1] * 31


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_blocks_never_end_inside_a_cell(load, small_blocks, pack):
    rows = "".join(f's{n},"k\n{n}, ""x""",1\n' for n in range(40))
    log = load(pack(f"student,kc,correct\n{rows}".encode()))
    assert log["kcs"].to_list() == [[f'k\n{n}, "x"'] for n in range(40)]
    with pytest.raises(InputError, match="row 42, column 'correct'"):
        load(pack(f"student,kc,correct\n{rows}a,b,3\n".encode()))


def test_lone_quotes_between_tabs_swallow_no_rows(load):
    log = load('student\tcorrect\tkc\na\t1\t"open\nb\t0\tplain\n\nc\t1\tshut"\n')
    assert log["kcs"].to_list() == [['"open'], ["plain"], ['shut"']]


def test_a_ragged_row_between_lone_quotes_is_refused_and_swallows_nothing(load):
    with pytest.raises(InputError, match="row 3: more cells"):
        load('student\tkc\tcorrect\na\t2"\t1\nb\t"s\t1\t0\nc\t2"\t1\n')


def test_stray_quotes_between_commas_swallow_no_rows(load):
    log = load('student,kc,correct\na,2" nail,1\nb,"x,y",0\nc,3" nail,1\n')
    assert log["kcs"].to_list() == [['2" nail'], ["x,y"], ['3" nail']]


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [("1.500 2,5", [1500, 2.5]), ("1.500 2.5", [1.5, 2.5]), ("1,500 2.5", [1500, 2.5])],
)
def test_neighbours_settle_what_a_point_or_comma_means(load, cells, seconds):
    rows = "".join(f"a;{cell};1\n" for cell in cells.split())
    assert load(f"student;seconds;correct\n{rows}")["seconds"].to_list() == seconds


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("name", ["José", "área", "Größe", "Ann\N{RIGHT SINGLE QUOTATION MARK}s"])
def test_excels_encodings_need_no_flag_however_late_they_show(load, small_blocks, encoding, name):
    text = "student,kc,correct\n" + "a,plain,1\n" * 30 + f"b,{name},0\n" * 9
    assert load(text.encode(encoding)).equals(load(text))


def test_another_code_page_is_named_for_the_log_alone(save):
    log = save("student,kc,correct\nЫф,дши,1\n".encode("cp1251"))
    assert "read as Windows-1252" in str(read_with_summary(log)[1].notes)
    patch = save("old_kc,new_kc\nдши,área\n", "patch.csv")
    assert read(log, encoding="cp1251", kc_model=patch).row(0)[:3] == ("Ыф", True, ["área"])


def test_each_file_of_a_log_has_its_own_encoding(save, tmp_path):
    for encoding in ("utf-8", "cp1252", "utf-16"):
        save(f"student,kc,correct\n{encoding},área,1\n".encode(encoding), f"{encoding}.csv")
    assert read(tmp_path)["kcs"].to_list() == [["área"]] * 3


def test_text_that_changes_its_encoding_is_refused(load, small_blocks):
    text = "student,correct\n" + "José,1\n" * 30
    with pytest.raises(InputError, match=r"not all utf-8 text.*encoding='latin-1'"):
        load(text.encode() + "Zoë,1\n".encode("latin-1"))


@pytest.mark.parametrize(
    ("written", "seconds"), [("1:02:03.5", 3723.5), ("1 days 00:00:01", 86401), ("PT2M", 120)]
)
def test_spellings_of_a_duration(load, written, seconds):
    log = load(f"student,seconds,correct\na,{written},y\na,4,n\n")
    assert log["seconds", "correct"].rows() == [(seconds, True), (4, False)]


@pytest.mark.parametrize("cell", ['"{""a b"",c}"', "\"['a b', 'c']\"", "a b~~NULL~~c"])
def test_spellings_of_a_list_of_kcs(load, cell):
    log = load(f"student,kc,correct\na,{cell},1\nb,NULL,1\n")
    assert log["kcs"].to_list() == [["a b", "c"], []]


@pytest.fixture
def served(tmp_path):
    """A folder's address on a server that, like many, takes no range requests."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_logs_by_http(save, served):
    save(gzip.compress(b"student,correct\na,1\n"), "logs/a.csv.gz")
    pl.DataFrame({"student": ["b"], "correct": [0]}).write_parquet(save("", "logs/b.parquet"))
    assert read(f"{served}/logs/b.parquet?token=1")["student"].to_list() == ["b"]
    assert read(f"{served}/logs/*.gz")["student"].to_list() == ["a"]
    assert read(f"{served}/logs/")["student"].to_list() == ["a", "b"]
    with pytest.raises(InputError, match=r"c\.csv: .*no file was found") as refusal:
        read(f"{served}/c.csv?token=secret")
    assert "secret" not in str(refusal.value)


@pytest.fixture
def answering():
    """The address of a server that answers anything with a zipped log, and what it was asked."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(zipped(a="student,correct\na,1\n", b="student,correct\nb,0\n"))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


@pytest.mark.parametrize("path", ["/dl/?id=3", "/a%2Fb.zip?signature=x%2Fy%3D&z=1"])
def test_a_link_is_sent_as_given_and_its_archive_lasts_until_it_is_read(answering, path):
    address, asked = answering
    log = detect(address + path, Options())
    gc.collect()
    assert [next(layout.sheet.blocks([0]))["0"][0] for layout in log.layouts] == ["a", "b"]
    assert set(asked) == {path}


def test_a_proxy_is_used(answering, served, monkeypatch):
    address, asked = answering
    for name in ("no_proxy", "NO_PROXY", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", address)
    assert (read(f"{served}/log.zip").height, asked[-1]) == (2, f"{served}/log.zip")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    Thread(target=pipe.write_text, args=("student,correct\na,1\n",), daemon=True).start()
    assert read(pipe).height == 1


def test_raw_cells_keep_titles_and_ragged_rows():
    rows = [["Class 7"], [], ["Ann", "Lee"], ["Bo", "Li, Jr"]]
    assert read_cells(b"Class 7\r\n\r\nAnn;Lee\r\nBo; Li, Jr", "roster", 100) == [rows]
    assert read_cells(workbook({"A1": ["Ann", 7]}), "roster", 1000) == [[["Ann", "7"]]]


REFUSED = {
    "day or the month could come first": "student,time,correct\na,01/02/2024,1\n",
    "row 2, column 'time': found 'noon'": "student,time,correct\na,noon,1\n",
    "found '2024-03-14 10:00 XYZ'": "student,time,correct\na,2024-03-14 10:00 XYZ,1\n",
    "decimals or thousands": 'student,seconds,correct\na,"1,234",1\n',
    "found '1.500'.*decimals or thousands": "student;seconds;correct\na;1.500;1\n",
    "found 'about 3'": "student,seconds,correct\na,about 3,1\n",
    "finite": "student,seconds,correct\na,inf,1\n",
    "whole number": "student,hints,correct\na,1.5,1\n",
    "found 'done'": "student,status,correct\na,done,1\n",
    "row 3: more cells than the header's 3": "student,correct,kc\na,1,x\na,1,x,y\n",
    "row 2: more cells than the header's 3": "student,correct,kc\na,1,x,y\nb,1\n",
    "found 'pr'.*may be cut short": "student,correct,status\na,1,promoted\na,1,pr",
    "row 2: a quote is not closed": 'student,kc,correct\na,"x,1\nb,y,0\n',
    "row 3: the file ends in the middle": "student,correct,kc\na,1,x\nb,1",
    "two columns are named 'correct'": "student,correct,correct\na,1,0\n",
    "truncated or damaged file": gzip.compress(CLEAN.encode())[:-12],
    "damaged Parquet": b"PAR1" + bytes(100),
    "not a table": b"\x89PNG\r\n\x1a\n" + bytes(100),
    "invalid JSON": TEXTS["xapi"][:-30],
    "no correct column": '[{"student": "a"}]',
    "nested more deeply": '[{"actor":' + "[" * 200_000,
    "more columns than the limit": "student,correct" + "," * 30_000 + "\n",
    "spans more than the limit": workbook({"A1": ["student", "correct"], "Z1048576": [1]}),
    "a sheet has more columns": workbook({"A1": ["student", "correct"], "XFD1": [1]}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_ambiguous_or_broken_is_refused(load, message):
    with pytest.raises(InputError, match=message):
        load(REFUSED[message])


@pytest.mark.parametrize(
    "far",
    [
        '<row><c r = "Z1048576"><v>1</v></c></row>',
        f'<row r="1048576">{"<c/>" * 900}<c><v>1</v></c></row>',
    ],
    ids=["spaced", "unnumbered"],
)
def test_a_far_cell_is_found_however_it_is_written(far):
    with zipfile.ZipFile(io.BytesIO(workbook({"A1": ["name"]}))) as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    parts = {name: xml.replace("</sheetData>", f"{far}</sheetData>") for name, xml in parts.items()}
    with pytest.raises(InputError, match="spans more than the limit"):
        read_table(zipped(**parts))


def test_a_huge_line_is_refused(load):
    with pytest.raises(InputError, match="longer than the limit of 16 MiB"):
        load(b"student,correct\n" + b"a" * 2**25)


@pytest.mark.parametrize("kind", ["gzip", "zip"])
def test_a_bomb_is_refused(load, monkeypatch, kind):
    monkeypatch.setattr("beadtrace.logs.tabular.sources.EXPANSION_ALLOWANCE", 2**20)
    text = b"student,correct\n" + b"a,1\n" * 2**20
    with pytest.raises(InputError, match="more than 250 times"):
        load(gzip.compress(text) if kind == "gzip" else zipped(log=text))


def test_a_folder_gives_its_logs_in_name_order_and_names_the_rest(save, tmp_path):
    save("student,correct,hints\nb,0,2\n", "2.csv")
    save("student,correct\na,1\n", "1.csv")
    save("student,correct\nhidden,1\n", ".1.csv")
    save("workspace,unit\nall,u\n", "workspaces.csv")
    save('{"seed": 0}', "summary.json")
    log, summary = read_with_summary([tmp_path, tmp_path / "1.csv"])
    assert log["student", "order", "hints"].rows() == [("a", 0, None), ("b", 1, 2)]
    assert "'summary.json', 'workspaces.csv'" in summary.local_remarks()[-1]
    assert "workspaces.csv" not in str([summary.as_json(), summary.remarks()])
    assert read(tmp_path / "*2.csv").height == 1


def test_overlapping_exports_count_each_answer_once(save):
    header = "student,step,time,correct,status\n"
    twice, later = (
        "a,s,2024-03-14 10:01,1,{0}\na,r,2024-03-14 10:01,1,{0}\n",
        "a,t,2024-03-14 10:02,0,{0}\n",
    )
    full = save(header + (twice + later).format("mastered"), "a.csv")
    early = save(header + twice.format("incomplete") + "b,s,2024-03-14 10:01,1,\n", "b.csv")
    log, summary = read_with_summary([full, early])
    assert log["student", "status"].rows() == [("a", "mastered")] * 3 + [("b", None)]
    assert summary.dropped == {"also in another file": 2}


@pytest.mark.parametrize("name", ["datashop-transaction", "assistments-2009", "pybkt"])
def test_a_second_copy_of_an_export_changes_nothing(save, name):
    first, second = (save(TEXTS[name], file) for file in "ab")
    assert read([first, second]).equals(read(first))


def test_two_exports_in_one_folder_are_not_added_up(save, tmp_path):
    for name in ("datashop-step", "datashop-transaction"):
        save(TEXTS[name], name)
    with pytest.raises(InputError, match="Name the files you mean"):
        read(tmp_path)


def test_parquet_by_url_and_in_named_folders(tmp_path):
    table = pl.DataFrame({"student": ["a"], "correct": [True]})
    with fsspec.open(f"memory://{tmp_path.name}/workspace=007/part.parquet", "wb") as file:
        packed = io.BytesIO()
        table.write_parquet(packed)
        file.write(packed.getvalue())
    assert read(f"memory://{tmp_path.name}").rows() == [("a", True, [], "007", 0)]


def test_long_runs_of_a_name_are_tidied_like_short_ones(load):
    log = load("student,correct\n" + " a,1\n" * 900 + ",1\n" * 50 + "b,1\n" * 300 + "a ,0\n")
    assert log["student"].to_list() == ["a"] * 900 + ["b"] * 300 + ["a"]


@pytest.mark.parametrize("start", [b"PAR1", b"\xd0\xcf\x11\xe0"])
def test_an_upload_never_reaches_a_decoder_that_cannot_be_bounded(start):
    with pytest.raises(InputError, match=r"as \.xlsx or as CSV"):
        read_table(start + bytes(100))


def test_text_in_parquet_or_an_open_file_reads_as_it_does_in_a_csv(load, tmp_path):
    text = "student,kc,time,seconds,hints,correct\na,x~~y,14.03.2024 15:09,0:01:03,2,yes\n"
    pl.read_csv(text.encode(), infer_schema=False).write_parquet(tmp_path / "text.parquet")
    assert read(tmp_path / "text.parquet").equals(load(text))
    assert read(io.StringIO(text)).equals(load(text))


def test_binary_ids_stay_distinct():
    log = read(pl.DataFrame({"student": [b"a", b"\xfe", b"\xff", None], "correct": True}))
    assert log["student"].to_list() == ["a", r"\xfe", r"\xff"]


def test_an_empty_name_is_not_the_current_folder():
    with pytest.raises(InputError, match="name is empty"):
        read("")


def test_a_missing_file_suggests_its_neighbour(save, tmp_path):
    save(CLEAN, "export.csv")
    with pytest.raises(InputError, match=r"Did you mean 'export\.csv'"):
        read(tmp_path / "exprot.csv")


def test_a_small_table_is_text_under_a_plain_header():
    content = b"Parameters\n\nSkill;P Known ;\n'=a;0,25;\n;;\n007; 30% ;\nTotal;;\n"
    table = read_table(content, required=["kc"], aliases={"kc": ["skill"]}, name="upload")
    assert table.rows.to_dicts() == [
        {"kc": "=a", "p_known": "0,25"},
        {"kc": "007", "p_known": "30%"},
    ]
    assert table.numbers("p_known", 0, 1).to_list() == [0.25, 0.3]
    with pytest.raises(
        InputError, match=r"upload, row 6, column 'p_known': found '30%'.*most 0\.26"
    ):
        table.numbers("p_known", high=0.26)
    with pytest.raises(InputError, match="no column named 'slip'"):
        read_table(content, required=["slip"])


def test_a_small_table_of_one_column_or_from_a_frame():
    assert read_table(b"Name\nOtter\nRed Fox", required=["name"]).rows["name"].len() == 2
    quoted = read_table(b'Name\n"Red\nFox"\nOtter, Sea\n', required=["name"])
    assert quoted.rows["name"].to_list() == ["Red\nFox", "Otter, Sea"]
    assert read_table(pl.DataFrame({"A b": [1.0, None]})).rows.to_dicts() == [{"a_b": "1"}]
    assert read_table("name\nJosé\n".encode("cp1252")).rows.rows() == [("José",)]
    assert read_cells("name\nJosé\n".encode("utf-16"), "roster", 100) == [[["name"], ["José"]]]


@given(
    st.floats(-1e9, 1e9), st.sampled_from(["{!r}", "{:e}", "{:,.2f}", " {:.4f} "]), st.booleans()
)
def test_numbers_read_as_python_wrote_them(number, layout, european):
    text = layout.format(number)
    expected = float(text.replace(",", ""))
    text = text.translate(str.maketrans(",.", ".,")) if european else text
    rows = f"n;m\n{text};1\n{'0,5' if european else '0.5'};1\n"
    assert read_table(rows.encode(), required=["n"]).numbers("n")[0] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"name\n" + b"a\n" * 101, "limit of 100 cells"),
        (gzip.compress(b"name\n" + b"a" * 10_001), "limit of 10,000 bytes"),
        (zipped(roster=b"name\n" + b"a" * 10_001), "limit of 10,000 bytes"),
    ],
    ids=["cells", "gzip", "zip"],
)
def test_an_upload_can_be_held_to_a_lower_limit(content, message):
    assert read_table(content, required=["name"]).rows.height
    with pytest.raises(InputError, match=message):
        read_cells(content, "roster.csv", most_cells=100)


def test_a_table_with_too_many_cells_is_refused():
    sheet = open_table(b"name\n" + b"a\n" * 101, is_header=any)
    with pytest.raises(InputError, match="limit of 100 cells"):
        text_cells(sheet, most_cells=100)


def test_empty_lines_under_a_wide_header_are_refused_before_they_fill_memory():
    header = ",".join(f"c{number}" for number in range(5000))
    with pytest.raises(InputError, match="lack more cells than the limit"):
        read_table(header.encode() + b"\n" * 10**6)


def test_an_archive_with_nothing_in_it_is_named_and_not_passed_over(tmp_path):
    (tmp_path / "good.csv").write_text("student,correct\na,1\n")
    with zipfile.ZipFile(tmp_path / "hollow.zip", "w") as archive:
        archive.mkdir("logs")
    with pytest.raises(InputError, match=r"hollow\.zip: the archive is empty"):
        read([tmp_path / "good.csv", tmp_path / "hollow.zip"])


def test_any_space_around_a_sequences_length_is_ignored(tmp_path):
    (tmp_path / "log.txt").write_text("1\n5\n1\n\x1f2\n5,5\n0,1\n")
    assert read(tmp_path / "log.txt")["correct"].to_list() == [True, False, True]


def test_rows_that_begin_like_a_compressed_file_are_text(tmp_path):
    (tmp_path / "log.csv").write_text("kc,student,correct\nx^2,a,1\nx^3,b,0\n")
    assert read(tmp_path / "log.csv")["kcs"].to_list() == [["x^2"], ["x^3"]]
