"""`read_texts` on files as people save them."""

import csv
import io
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokcourse.support.corpora import read_texts

TEXTS = ["Zürich, 如何", 'She said "no"']
CSV = 'id,text\n1,"Zürich, 如何"\n2,"She said ""no"""\n'
JSONL = "".join(json.dumps({"id": 1, "text": text}, ensure_ascii=False) + "\n" for text in TEXTS)


def read(folder, name, content, **options):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_texts(path, **options))


@pytest.mark.parametrize("save", [
    lambda content: content,
    lambda content: "\ufeff" + content,
    lambda content: content.replace("\n", "\r\n"),
    lambda content: content.replace("\n", "\r"),
    lambda content: "\n" + content.replace("\n", "\n \n"),
    lambda content: content.rstrip("\n"),
], ids=["clean", "bom", "crlf", "cr", "blank-lines", "no-last-newline"])
@pytest.mark.parametrize(("name", "content"), [
    ("a.txt", "\n".join(TEXTS) + "\n"),
    ("A.MD", "\n".join(TEXTS) + "\n"),
    ("a.jsonl", JSONL),
    ("case.jsonl", JSONL.replace('"text"', '"Text"')),
    ("a.csv", CSV),
    ("title.csv", "Ward notes,\n,\n" + CSV + ",\n"),
    ("titled-as-the-field.csv", "Text,\n" + CSV),
    ("short-title.csv", "Text\n" + CSV),
    ("typed.csv", 'id, TEXT\n1, "Zürich, 如何"\n2, She said "no"\n'),
    ("semicolon.csv", 'sep=;\nid;text\n1;Zürich, 如何\n2;"She said ""no"""\n'),
    ("quoted.tsv", 'text\tid\nZürich, 如何\t1\n"She said ""no"""\t2\n'),
])
def test_every_form_gives_the_same_texts(tmp_path, save, name, content):
    assert read(tmp_path, name, save(content)) == TEXTS


def test_a_tsv_without_quoting_keeps_its_quotation_marks(tmp_path):
    assert read(tmp_path, "a.tsv", 'text\tid\n"No," she said\t1\n"Open\t2\n') == ['"No," she said', '"Open']


@pytest.mark.parametrize(("name", "content", "texts"), [
    ("a.csv", 'id,"note\n(optional)",text\n1,x,a\n', ["a"]),
    ("a.csv", ",text\n0,text\n1,b\n", ["text", "b"]),
    ("a.csv", "text\ntext\nb\n", ["text", "b"]),
    ("a.csv", "Text\nid;text\n1;a\n", ["a"]),
    ("a.tsv", 'id\ttext\n1\t"two\nlines"\n', ["two\nlines"]),
])
def test_the_heading_is_told_from_titles_and_texts(tmp_path, name, content, texts):
    assert read(tmp_path, name, content) == texts


def test_a_named_encoding_drops_the_mark_and_names_the_file(tmp_path):
    assert read(tmp_path, "a.txt", "\ufeffa\n", encoding="utf-8") == ["a"]
    with pytest.raises(ValueError, match="a.txt is not utf-16 text"):
        read(tmp_path, "a.txt", "ab".encode("utf-16")[:-1], encoding="utf-16")


def test_a_link_back_to_the_folder_is_not_followed(tmp_path):
    (tmp_path / "a.txt").write_text("once")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert list(read_texts(tmp_path)) == ["once"]


def test_long_and_empty_cells_are_kept(tmp_path):
    assert read(tmp_path, "a.csv", f"id,text\n1,{'a' * 200_000}\n2,\n") == ["a" * 200_000, ""]


def test_a_named_field_and_encoding(tmp_path):
    assert read(tmp_path, "a.csv", "id,note\n1,café\n".encode("cp1252"), field="note", encoding="cp1252") == ["café"]


@pytest.mark.parametrize(("name", "content", "message"), [
    ("a.txt", "ok\ncafé\n".encode("cp1252"), r"a.txt, line 2: byte 0xE9 .* Save the file as UTF-8"),
    ("a.txt", "ok\n".encode("utf-16-le"), r"a.txt, line 1: .*utf-16"),
    ("a.jsonl", '{"text": "a"}\n{"text": \n', r"a.jsonl, line 2: this is not JSON"),
    ("a.jsonl", '{"id": 1, "body": "a"}\n', r"line 1: there is no field 'text'. The fields are \['id', 'body'\]"),
    ("a.jsonl", '{"text": null}\n', r"line 1: 'text' is null"),
    ("a.jsonl", '["a"]\n', r"line 1: expected an object"),
    ("a.jsonl", '{"text": "\\ud83e"}\n', r"line 1: 'text' holds the lone surrogate"),
    ("a.csv", "id;body\n1;a\n", r"line 1: .* The fields are \['id', 'body'\]"),
    ("a.csv", "kind,body\nimage,a\ntext,b\nimage,c\n", r"line 1: .* The fields are \['kind', 'body'\]"),
    ("a.csv", "id,text\n1,a\n2,b, c\n", r"line 3: the row has 3 cells, but the heading has 2"),
    ("a.csv", "id,text\n1\n", r"line 2: the row has 1 cells"),
    ("a.csv", 'id,text\n1,a\n2,"b\n3,c\n', r"line 3: unexpected end of data"),
    ("a.csv", "text,text\na,b\n", r"2 fields are called 'text'"),
    ("a.csv", "id,text,\n1,hello, world\n", r"line 2: the row has 3 cells, but the heading has 2"),
    ("a.csv", "Survey, text, 2024\nid,text,label\n1,a,b\n", r"lines 1 and 2 both name 'text'"),
    ("a.csv", "Export, March\nid,text\n1,a\n", r"If the heading is line 2, delete the lines above"),
    ("a.tsv", 'id\ttext\n1\t"He said\n2\tplain\n3\tthe end"\n', r"line 2: a quotation mark opens here"),
    ("a.csv", "", r"no heading row"),
    ("a.pdf", "a", r"must be one of .txt"),
])
def test_a_bad_file_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, name, content)


def test_a_folder_is_read_in_order_and_names_what_it_leaves_out(tmp_path):
    for name in ["b.txt", "a/z.txt", ".git/hidden.txt", "scan.pdf"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    with pytest.warns(UserWarning, match="scan.pdf"):
        assert list(read_texts(tmp_path)) == ["a/z.txt", "b.txt"]
    with pytest.raises(FileNotFoundError, match="missing"):
        read_texts(tmp_path / "missing")


@pytest.mark.parametrize("name", ["a.txt", "a.tsv"])
def test_files_are_streamed(tmp_path, name):
    (tmp_path / name).write_text("text\n" + ("word " * 200 + "\n") * 4000)
    tracemalloc.start()
    count = sum(1 for _ in read_texts(tmp_path / name))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count >= 4000 and peak < 500_000


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0\r") | st.sampled_from('",;\t\n '))),
       st.sampled_from(",;\t|"))
def test_what_a_csv_writer_wrote_comes_back(tmp_path, texts, separator):
    content = io.StringIO()
    csv.writer(content, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    assert read(tmp_path, "a.csv", content.getvalue()) == texts


@given(st.lists(st.sampled_from([b"text", b'"', b",", b"\t", b"\n", b"\r", b"{", b"}", b":", b" "]) | st.binary()),
       st.sampled_from(["a.txt", "a.jsonl", "a.csv", "a.tsv"]), st.sampled_from(["utf-8-sig", "utf-16", "cp1252"]))
def test_any_bytes_give_texts_or_an_error_that_names_the_file(tmp_path, parts, name, encoding):
    try:
        assert all(isinstance(text, str) for text in read(tmp_path, name, b"".join(parts), encoding=encoding))
    except ValueError as error:
        assert name in str(error)
