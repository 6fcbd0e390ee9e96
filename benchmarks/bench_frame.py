"""Reading files, beside pandas, and starting the command line. `tokcourse doctor` is timed with the doctor."""

import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.harness import Corpora, Result, label, race, solo, take
from tokcourse.support import corpora as course

TOKCOURSE = Path(sysconfig.get_path("scripts"), "tokcourse")


def ours(path: Path) -> list[str]:
    return list(course.read_texts(path))


def with_pandas(path: Path) -> list[str]:
    table = pd.read_csv(path, na_filter=False) if path.suffix == ".csv" else pd.read_json(path, lines=True)
    return table["text"].tolist()


def start_lab(folder: Path) -> None:
    """From the command to a server that is ready, which is then stopped."""
    command = [str(TOKCOURSE), "lab", str(folder), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr is not None
        assert any("is running at" in line for line in server.stderr), "JupyterLab did not start"
        server.terminate()
        server.communicate()


def run(corpora: Corpora) -> Iterator[Result]:
    name = max(corpora, key=lambda name: sum(map(len, corpora[name])))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for megabytes in (0.01, 10):
            texts = take(corpora[name], megabytes)
            records = pd.DataFrame({"id": range(len(texts)), "text": texts})
            records.to_csv(folder / "a.csv", index=False)
            records.to_json(folder / "a.jsonl", orient="records", lines=True, force_ascii=False)
            for path in (folder / "a.csv", folder / "a.jsonl"):
                yield race(f"read_texts, {path.suffix}", label(name, texts), partial(ours, path), "pandas",
                           partial(with_pandas, path))
        yield solo("corpora.load", "english", partial(course.load, "english"))
        yield solo("corpora.split", label(name, texts), partial(course.split, texts))
        yield solo("corpora.aligned_names", "ten languages", course.aligned_names)
        yield solo("corpora.medical_task", "the ontology already read", course.medical_task)
        yield solo("tokcourse lab", "start and stop", partial(start_lab, folder / "course"))
    started = solo("tokcourse --help", "a new process", partial(subprocess.check_output, [TOKCOURSE, "--help"]))
    yield Result(started.job, started.data, started.ours, "the limit", 0.3, 1)
