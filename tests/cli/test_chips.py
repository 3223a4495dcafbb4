import csv
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.special import softmax
from sklearn.datasets import load_digits

import sparsight as sp
from sparsight.classify import read_chips, read_training_chips
from sparsight.cli.main import cli
from tests.assertions import assert_raises_code, assert_warns_code

DIGITS = load_digits()
CLASSES = ["plain", "<b>x", "=1+1"]


def get_digit(label, number):
    return DIGITS.images[DIGITS.target == label][number]


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    is_16_bit = path.suffix.lower() == ".tif"
    # In 16 bits the contrast is all below the top byte.
    stored = (
        (pixels * 10 + 0x4000).astype(np.uint16) if is_16_bit else (pixels * 15).astype(np.uint8)
    )
    Image.fromarray(stored).save(path)


def run_chips_command(*arguments):
    return CliRunner().invoke(cli, ["chips", *map(str, arguments)], catch_exceptions=False)


def read_rows(path, key):
    with path.open(encoding="utf-8", newline="") as file:
        return {row[key]: row for row in csv.DictReader(file)}


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("chips")
    for label, name in enumerate(CLASSES):
        for number in range(12):
            suffix = ("png", "JPG", "tif")[number % 3]
            save_image(directory / "train" / name / f"{number}.{suffix}", get_digit(label, number))
    result = run_chips_command("train", directory / "train", "-o", directory / "model")
    assert result.exit_code == 0, result.output
    return directory / "model"


@pytest.fixture
def input_directory(tmp_path):
    for name, label in [("a/1.png", 1), ("a/2.tif", 1), ("@b/1.png", 2), ("<i>c.tif", 0)]:
        save_image(tmp_path / "new" / name, get_digit(label, 14 + len(name)))
    return tmp_path / "new"


def test_classify_groups_subdirectories_and_escapes_names(model_path, input_directory, tmp_path):
    assert (
        run_chips_command(
            "classify", input_directory, "--model", model_path, "-o", tmp_path / "out"
        ).exit_code
        == 0
    )
    results = read_rows(tmp_path / "out" / "results.csv", "target")
    predictions = {target: (row["class"], row["views"]) for target, row in results.items()}
    assert predictions == {"a": ("<b>x", "2"), "'@b": ("'=1+1", "1"), "<i>c.tif": ("plain", "1")}
    assert float(results["a"]["residual:<b>x"]) < float(results["a"]["residual:plain"])
    views = read_rows(tmp_path / "out" / "view-results.csv", "file")
    assert views["a/2.tif"]["nearest"].startswith("<b>x/")
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;x" in page and "<b>x" not in page and "<i>" not in page
    assert page.count("<img") == 4 * (1 + 3)


def test_classify_reports_unusable_images_and_continues(model_path, input_directory, tmp_path):
    (input_directory / "a" / "3.png").write_bytes(
        (input_directory / "a" / "1.png").read_bytes()[:60]
    )
    (input_directory / "empty.png").touch()
    save_image(input_directory / "wide.png", np.tile(get_digit(0, 0), 2))
    result = run_chips_command(
        "classify", input_directory, "--model", model_path, "-o", tmp_path / "out"
    )
    assert result.exit_code == 1
    results = read_rows(tmp_path / "out" / "results.csv", "target")
    assert (results["a"]["status"], results["a"]["class"]) == ("partial", "<b>x")
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    for name in ("empty.png", "wide.png"):
        assert (results[name]["status"], results[name]["class"]) == ("failed", "")
        assert name in result.stderr and name in page
    assert run_chips_command(
        "classify", input_directory / "empty.png", "--model", model_path, "-o", tmp_path / "out"
    ).exit_code
    assert list(read_rows(tmp_path / "out" / "results.csv", "target")) == ["empty.png"]


@pytest.mark.parametrize("options", [[], ["--reject", "0.02"], ["--reject", "0"]])
def test_classify_rejects_noise_and_blank_images_unless_disabled(
    model_path, input_directory, tmp_path, options
):
    save_image(input_directory / "noise.png", np.random.default_rng(0).integers(16, size=(8, 8)))
    save_image(input_directory / "blank.png", np.ones((8, 8)))
    result = run_chips_command(
        "classify", input_directory, "--model", model_path, "-o", tmp_path / "out", *options
    )
    assert result.exit_code == 0
    results = read_rows(tmp_path / "out" / "results.csv", "target")
    for name in ("noise.png", "blank.png"):
        assert (results[name]["class"] == "unknown") == ("0" not in options)
    is_unfamiliar = "0.02" in options and float(results["a"]["familiarity"]) < 0.02
    assert results["a"]["class"] == ("unknown" if is_unfamiliar else "<b>x")


def test_reported_terms_reproduce_probabilities(model_path, input_directory, tmp_path):
    run_chips_command("classify", input_directory, "--model", model_path, "-o", tmp_path / "out")
    row = read_rows(tmp_path / "out" / "results.csv", "target")["a"]
    logits = [
        sum(float(cell) for key, cell in row.items() if key.endswith(f"_term:{name}"))
        for name in CLASSES
    ]
    expected = [float(row[f"probability:{name}"]) for name in CLASSES]
    np.testing.assert_allclose(softmax(logits), expected, atol=1e-3)
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert f"{float(row['regression_term:<b>x']):+.2f}" in page


def test_train_and_classify_cut_chips_from_frames(tmp_path):
    rows = ["file,frame,x,y,width,height,class"]
    for label in range(2):
        for frame in range(6):
            pixels = np.pad(get_digit(label, frame), ((10, 10), (10 + frame, 20 - frame)))
            save_image(tmp_path / "frames" / f"clip{label}" / f"{frame}.png", pixels)
            rows.append(f"clip{label},{frame},{10 + frame},10,8,8,digit {label}")
    (tmp_path / "boxes.csv").write_text("\n".join(rows))
    arguments = [tmp_path / "frames", "--boxes", tmp_path / "boxes.csv"]
    result = run_chips_command("train", *arguments, "--sizes", "resize", "-o", tmp_path / "model")
    assert result.exit_code == 0, result.output
    run_chips_command("classify", *arguments, "--model", tmp_path / "model", "-o", tmp_path / "out")
    views = read_rows(tmp_path / "out" / "view-results.csv", "file")
    assert len(views) == 12
    # Each chip equals a training chip only if the model recorded how those were cut.
    assert all(row["nearest"] == name for name, row in views.items())


def test_classify_scores_class_directories(model_path, tmp_path):
    for number, (directory_label, label) in enumerate([(0, 0), (0, 0), (1, 1), (1, 0)]):
        path = tmp_path / "test" / CLASSES[directory_label] / f"{number}.png"
        save_image(path, get_digit(label, number))
    arguments = "classify", tmp_path / "test", "--model", model_path, "-o", tmp_path / "results"
    assert "--single scores every image" in run_chips_command(*arguments).stderr
    assert "3 of 4 images match" in run_chips_command(*arguments, "--single").stdout


def test_inputs_are_never_overwritten(model_path, input_directory):
    table = input_directory / "results.csv"
    table.write_text("file,target\na/1.png,t\n")
    result = run_chips_command(
        "classify", input_directory, "--model", model_path, "--views", table, "-o", input_directory
    )
    assert "also an input" in result.stderr and table.read_text().startswith("file,target")
    train = model_path.parent / "train"
    assert (
        "also an input" in run_chips_command("train", train, "-o", train / "plain" / "0.png").stderr
    )


def test_classify_rejects_other_model_types(input_directory, tmp_path):
    sp.save(sp.SRC().fit(np.eye(2), [0, 1]), tmp_path / "src")
    assert (
        "chips train"
        in run_chips_command(
            "classify", input_directory, "--model", tmp_path / "src", "-o", tmp_path
        ).stderr
    )


def test_view_table_accepts_format_variants(input_directory, tmp_path):
    table = tmp_path / "views.csv"
    table.write_text("Trial 3\n\nTarget;Image\nx;A\\1.PNG\nx;new/@b/1.png\ny;2\n", "utf-16")
    with assert_warns_code("unlisted-images"):
        chips = read_chips(input_directory, views=table)
    expected = {"a/1.png": "x", "@b/1.png": "x", "a/2.tif": "y", "<i>c.tif": "<i>c.tif"}
    assert dict(zip(chips.names, chips.targets, strict=True)) == expected
    assert (
        read_chips([input_directory, input_directory / "a" / "1.png"], single=True).targets
        == chips.names
    )


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("1.png,x", "ambiguous-image"),
        ("9.png,x", "unknown-image"),
        ("2.tif,", "empty-cell"),
        ("2.tif,x\n2.tif,y", "conflicting-targets"),
        ("2.tif,x\na/1.png,X", "ambiguous-target-names"),
    ],
)
def test_rejects_ambiguous_view_table(input_directory, tmp_path, body, code):
    (tmp_path / "views.csv").write_text(f"file,target\n{body}\n")
    with assert_raises_code(code) as error:
        read_chips(input_directory, views=tmp_path / "views.csv")
    assert "views.csv, row " in str(error.value)


def test_read_chips_handles_bit_depth_orientation_and_sizes(tmp_path):
    pixels = np.arange(48, dtype=np.uint16).reshape(6, 8) + 40_000
    Image.fromarray(pixels).save(tmp_path / "a.png")
    Image.fromarray(pixels.astype(">u2")).save(tmp_path / "b.tiff")
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise for display
    Image.fromarray(np.rot90(pixels).copy()).save(tmp_path / "c.png", exif=exif)
    Image.fromarray(np.pad(pixels, 3)).save(tmp_path / "d.png")
    np.testing.assert_array_equal(read_chips(tmp_path, sizes="crop").images, [pixels] * 4)
    assert read_chips(tmp_path, shape=(9, 9), sizes="resize").images.shape == (4, 9, 9)
    assert [failure.name for failure in read_chips(tmp_path).failures] == ["d.png"]


def test_read_chips_rejects_stacks_and_oversized_images(tmp_path):
    page = Image.fromarray(np.eye(8, dtype=np.uint8))
    page.save(tmp_path / "a.tif", save_all=True, append_images=[page])
    page.resize((3000, 8)).save(tmp_path / "b.png")
    stack, huge = read_chips(tmp_path).failures
    assert "several images" in stack.error_message and "limit" in huge.error_message


def test_pixel_limit_counts_original_and_converted_sizes(tmp_path, monkeypatch):
    monkeypatch.setattr("sparsight.classify.chips.io.directories._MAX_PIXELS", 1000)

    def write_and_read_chips(*sides, **options):
        for number, side in enumerate(sides):
            Image.fromarray(np.eye(side, dtype=np.uint8)).save(tmp_path / f"{number}.png")
        return read_chips(tmp_path, sizes="crop", **options)

    assert write_and_read_chips(24, 8, 8).images.shape == (3, 8, 8)
    with pytest.raises(sp.InputError, match="1,216 pixels"):
        write_and_read_chips(8, 24, 24, shape=(8, 8))
    with pytest.raises(sp.InputError, match="1,728 pixels"):
        write_and_read_chips(8, 8, 8, shape=(24, 24))


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("loose.png", "image-without-class"),
        ("plain /1.png", "ambiguous-class-names"),
        ("empty/notes.txt", "no-images"),
        ("plain/cut.png", "unusable-training-image"),
    ],
)
def test_rejects_invalid_training_directory(model_path, tmp_path, name, code):
    directory = shutil.copytree(model_path.parent / "train", tmp_path / "train")
    (directory / name).parent.mkdir(exist_ok=True)
    (directory / name).touch()
    with assert_raises_code(code) as error:
        read_training_chips(directory)
    assert name.split("/")[0] in str(error.value)


def test_training_rejects_blank_image(model_path, tmp_path):
    directory = shutil.copytree(model_path.parent / "train", tmp_path / "train")
    save_image(directory / "plain" / "blank.png", np.ones((8, 8)))
    with assert_raises_code("unusable-training-image"):
        read_training_chips(directory)
