import csv
import errno
import json
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest

import sparsight as sp
from sparsight.cli.main import main
from sparsight.recognition import write_labels
from tests.recognition import surveys

TRAIN = "train train --labels train.csv --method trace"
DETECT = "detect new --model site.sparsight -o out"


@pytest.fixture
def run_command(capsys):
    def run_command(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        return stop.value.code, *capsys.readouterr()

    return run_command


@pytest.fixture(scope="module")
def survey_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    for name, (lines, labels) in (
        ("train", surveys.simulate_training_set()),
        ("new", surveys.simulate_test_set(n_lines=3)),
    ):
        for line in lines:
            sp.gpr.write(line, directory / name / f"{line.name}.sgy")
        write_labels(directory / f"{name}.csv", labels)
    sp.save(surveys.train_trace_detector(), directory / "site.sparsight")
    return directory


@pytest.fixture(autouse=True)
def enter_site_directory(survey_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(survey_files, tmp_path / "site"))


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_train_detect_evaluate(run_command):
    status, out, err = run_command(f"{TRAIN} --learner ksvd --min-recall 0.9 -o m")
    assert (status, err) == (0, "")
    assert "Held out 3 lines with 12 targets" in out
    assert run_command("detect new --model m --min-score 0.5 -o out")[::2] == (0, "")
    assert ",".join(read_rows("out/coverage.csv")[0]) == (
        "line,status,traces,length_m,reason,"
        "searched_top_m,searched_bottom_m,searched_top_ns,searched_bottom_ns"
    )
    assert ",".join(list(read_rows("out/targets.csv")[0])[:12]) == (
        "line,class,score,trace,sample,trace_start,trace_end,sample_start,sample_end,x_m,y_m,depth_m"
    )
    scores = json.loads(
        run_command("evaluate out/targets.csv --labels new.csv --json -o s.html")[1]
    )
    assert (scores["position_ap"], scores["hits"]) == (1, 8)
    assert scores["area_m2"] == pytest.approx(3 * 2.39 * 0.2)
    assert "data:image/png" in Path("s.html").read_text()
    assert "Found 8 of 8" in run_command("evaluate out/targets.csv --labels new.csv")[1]


def test_the_default_method_for_sixty_labels_is_the_ensemble(run_command):
    assert run_command("train train --labels train.csv --steps 5 -o m")[0] == 0
    assert isinstance(sp.load("m"), sp.recognition.EnsembleDetector)
    assert run_command("detect new --model m -o out")[0] == 0


def test_without_a_model_the_pipes_are_found(run_command):
    assert run_command("detect new -o out")[0] == 0
    status, out, err = run_command("evaluate out/targets.csv --labels new.csv --json")
    assert (status, json.loads(out)["confusion"]["pipe"]["target"]) == (0, 6)
    assert "all classes are scored as one" in err


def test_demo(run_command):
    status, out, err = run_command("demo -o shown")
    assert (status, err) == (0, "")
    assert str(Path("shown/report.html")) in out
    scored = run_command(
        "evaluate shown/targets.csv --labels shown/simulated/test/labels.csv --json"
    )
    assert json.loads(scored[1])["position_ap"] > 0.75


def test_bad_files_are_named_and_shown_as_not_examined(run_command):
    Path("new/broken.dzt").write_bytes(b"not radar")
    Path("new/new_2.sgy").write_bytes(Path("new/new_2.sgy").read_bytes()[:-50_000])
    status, _, err = run_command(DETECT)
    assert status == 1
    assert "broken was not examined" in err
    statuses = [row["status"] for row in read_rows("out/coverage.csv")]
    assert statuses == ["failed", "examined", "partial", "examined"]
    assert "Some ground was not examined" in Path("out/report.html").read_text()


def test_distribution_shift_is_reported_in_terminal_and_report(run_command):
    sp.gpr.write(surveys.simulate_test_set(noise=0.06)[0][0], "new/noisy.sgy")
    status, _, err = run_command(DETECT)
    assert status == 0
    assert "noisy: unlike the training data" in err
    assert "unlike the training data" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("detect missing.dzt --model site.sparsight -o out", "missing.dzt"),
        ("detect empty.dzt --model site.sparsight -o out", "empty.dzt"),
        ("detect new.csv --model site.sparsight -o out", "new.csv"),
        ("detect new --model cut.sparsight -o out", "damaged"),
        ("detect new --model recipe.sparsight -o out", "give a model from train"),
        ("detect new --model site.sparsight -o new.csv", "is a file"),
        ("detect new --geometry out/targets.csv -o out", "targets.csv"),
        ("train new --labels train.csv -o site.sparsight", "not in the survey"),
        ("train train --labels empty.dzt -o site.sparsight", "empty"),
        ("train train --labels train.csv --learner ksvd -o m", "not an option"),
        (f"{TRAIN} --learner pca -o site.sparsight", "learner must be"),
        (f"{TRAIN} -o train.csv", "also an input"),
        (f"{TRAIN} -o train/train0_1.sgy", "also an input"),
        (f"{TRAIN} -o new.csv", "new.csv exists"),
        (f"{TRAIN} -o out", "is a directory"),
        ("evaluate out/targets.csv --labels train.csv", "not in the survey"),
        ("evaluate out/coverage.csv --labels new.csv", "no column class"),
        ("evaluate out/targets.csv --labels new.csv -o new.csv", "also an input"),
        ("evaluate out/targets.csv --labels new.csv -o out/report.html", "their own HTML file"),
    ],
)
def test_invalid_input_gives_one_line_and_changes_no_file(run_command, command, cause):
    run_command(DETECT)
    Path("empty.dzt").touch()
    Path("cut.sparsight").write_bytes(Path("site.sparsight").read_bytes()[:3000])
    sp.save(sp.gpr.Recipe(), "recipe.sparsight")
    before = read_all_files()
    status, _, err = run_command(command)
    assert status != 0
    assert len(err.splitlines()) == 1
    assert cause in err
    assert read_all_files() == before


@pytest.mark.parametrize("stop", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failure_at_the_last_file_keeps_every_old_one(run_command, monkeypatch, stop):
    run_command(DETECT)
    before, write_text = read_all_files(), Path.write_text

    def fail_on_page(path, text, **options):
        write_text(path, text, **options)
        if path.suffix == ".html":
            raise stop

    monkeypatch.setattr(Path, "write_text", fail_on_page)
    status, _, err = run_command(f"{DETECT} --min-score 1")
    assert status != 0
    assert "existing files are unchanged" in err
    Path("out", sp.recognition.JOURNAL_FILE).unlink()  # kept, so that a rerun resumes
    assert read_all_files() == before


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_and_pages_need_no_other_file(run_command):
    names = {"pipe": '"><blink>x $^$', "void": "=1+1"}
    for path in ("train.csv", "new.csv"):
        labels = sp.recognition.read_labels(path)
        renamed = [
            replace(target, class_name=names[target.class_name]) for target in labels.targets
        ]
        write_labels(path, replace(labels, targets=renamed))
    shutil.copy("new/new_1.sgy", "new/=2+2&lt.sgy")
    run_command(f"{TRAIN} -o site.sparsight")
    run_command(DETECT)
    assert run_command("evaluate out/targets.csv --labels new.csv -o scores.html")[0] == 0
    for page in map(ParsedPage, ("out/report.html", "scores.html")):
        assert "blink" not in page.tags
        assert all(name in page.text for name in (*names.values(), "=2+2&lt"))
        assert all(link.startswith(("#", "data:")) for link in page.links)
    cells = [
        cell
        for path in Path("out").glob("*.csv")
        for row in read_rows(path)
        for cell in row.values()
    ]
    assert "'=1+1" in cells
    assert not [cell for cell in cells if cell.startswith("=")]
