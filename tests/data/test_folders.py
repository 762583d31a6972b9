"""Which of a folder's files are data, and where a manifest's images are."""

import functools
import http.server
import io
import json
import sys
import threading

import datasets
import huggingface_hub
import pandas as pd
import pytest
from PIL import Image

from mce import InputError
from tests.data.reading import examples, picture, pixels, sizes, source
from tests.tasks.own_files import write_csv

pytestmark = pytest.mark.usefixtures("no_figures")


def reviews(first, count, **more):
    numbers = range(first, first + count)
    return pd.DataFrame(
        {"text": [f"t{n}" for n in numbers], "label": [n % 2 for n in numbers]} | more
    )


def numbers(found):
    """Of the pictures in each split."""
    return {
        name: {int(pixels(row)[0, 0, 0]) for row in rows} for name, rows in examples(found).items()
    }


@pytest.mark.parametrize(
    "pattern",
    ["data/{}-{:05}-of-00002.parquet", "{}-{:05}-of-00002.parquet", "{}/{:04}.parquet"],
)
def test_shards_keep_their_splits(tmp_path, pattern):
    for number, split in enumerate(["train", "train", "validation", "test"]):
        path = tmp_path / pattern.format(split, number % 2)
        path.parent.mkdir(exist_ok=True)
        reviews(10 * number, 10).to_parquet(path)
    (tmp_path / "README.md").write_text("About")
    found = source(tmp_path, "text")
    assert sizes(found) == {"train": 20, "id_dev": 10, "id_test": 10}
    assert examples(found)["id_test"][0]["text0"] == "t30"
    assert found.overview.unread == ["README.md"]


def test_several_data_sets_in_one_folder_are_not_mixed(tmp_path):
    for name in ("mrpc/train-0.parquet", "rte/train-0.parquet", "rte/test-0.parquet"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        reviews(0, 20).to_parquet(tmp_path / name)
    with pytest.raises(InputError, match=r"Which of the files.*mrpc/train-0.parquet, rte/train"):
        source(tmp_path, "text")


def photo_dataset(first, count):
    def file(number):
        content = io.BytesIO()
        Image.linear_gradient("L").resize((8, 8)).point(lambda v: v // 2 + number).save(
            content, "PNG"
        )
        return {"bytes": content.getvalue(), "path": None}

    rows = range(first, first + count)
    features = {"image": datasets.Image(), "label": datasets.ClassLabel(names=["moth", "wasp"])}
    columns = {"image": list(map(file, rows)), "label": [n % 2 for n in rows]}
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def test_a_datasets_data_set_reads_alike_in_memory_saved_and_as_parquet(tmp_path):
    parts = datasets.DatasetDict(train=photo_dataset(0, 20), test=photo_dataset(20, 6))
    parts.save_to_disk(tmp_path / "saved")
    for name, part in parts.items():
        part.to_parquet(tmp_path / f"shards/{name}.parquet")
    found = [source(data, "image") for data in (parts, tmp_path / "saved", tmp_path / "shards")]
    assert numbers(found[0]) == numbers(found[1]) == numbers(found[2])
    assert len(numbers(found[0])["id_test"]) == 6 and found[0].labels == [0, 1]
    assert all(list(each.overview.classes) == ["0 (moth)", "1 (wasp)"] for each in found)
    selected = source(
        parts["train"].shuffle(seed=0).filter(lambda row: True).select(range(16)), "image"
    )
    assert sum(sizes(selected).values()) == 16


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves `files` as the data set `some/reviews`."""

    COMMIT = "a" * 40

    def __init__(self, files, *args):
        self.files = files
        super().__init__(*args)

    def answer(self):
        path = self.path.partition("?")[0].replace("%2F", "/").rstrip("/")
        listed = [
            {"type": "file", "path": name, "size": len(content), "oid": self.COMMIT}
            for name, content in self.files.items()
        ]
        if "/some/reviews" not in path:
            return None, "RepoNotFound"
        if "/resolve/" in path:
            return self.files.get(path.rpartition("/")[2]), "EntryNotFound"
        if "/tree/" in path:
            at_top = path.endswith((self.COMMIT, "main"))
            return json.dumps(listed).encode() if at_top else None, "EntryNotFound"
        if "/paths-info/" in path:
            asked = self.rfile.read(int(self.headers["Content-Length"])).decode()
            return json.dumps([file for file in listed if file["path"] in asked]).encode(), ""
        siblings = [{"rfilename": name} for name in self.files]
        return json.dumps(
            {"id": "some/reviews", "sha": self.COMMIT, "siblings": siblings}
        ).encode(), ""

    def respond(self):
        content, error = self.answer()
        self.send_response(404 if content is None else 200)
        headers = {"X-Repo-Commit": self.COMMIT, "Content-Length": len(content or b"")}
        headers |= {"X-Error-Code": error} if content is None else {"ETag": f'"{hash(content):x}"'}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content or b"")

    do_GET = do_HEAD = do_POST = respond

    def log_message(self, *args):
        pass


def test_a_data_set_on_the_hub_goes_by_name(tmp_path, monkeypatch):
    from tests.processes import run

    # Else the library would ask a second host for a Parquet copy.
    program = "import datasets, mce.cli; datasets.config.USE_PARQUET_EXPORT = False; mce.cli.main()"
    files = {"train.csv": reviews(0, 40), "test.csv": reviews(40, 10)}
    files = {name: frame.to_csv(index=False).encode() for name, frame in files.items()}
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Hub, files)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        output = run(
            *(sys.executable, "-c", program),
            *("train", "--task", "text", "--preset", "smoke", "--dry-run"),
            *("--data", "hf://some/reviews", "--out", tmp_path),
            HF_ENDPOINT=address,
            HF_HOME=str(tmp_path / "hub"),
            HF_UPDATE_DOWNLOAD_COUNTS="0",
        )
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "files"))
        download = functools.partial(huggingface_hub.hf_hub_download, endpoint=address)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        one_file = source("hf://datasets/some/reviews/train.csv", "text")
        server.shutdown()
    assert sizes(one_file) == {"train": 28, "id_dev": 6, "id_test": 6}
    assert "34 train, 6 id_dev, 10 id_test" in output
    with pytest.raises(InputError, match="write hf://some/reviews"):
        source("some/reviews", "text")


def test_a_table_beside_folders_of_images_is_the_manifest_and_ids_find_their_files(tmp_path):
    for n in range(26):
        picture(tmp_path / ("train", "test")[n >= 20] / f"k{n}.png", n)
    write_csv(tmp_path / "labels.csv", [{"id": f"k{n}", "breed": "ab"[n % 2]} for n in range(20)])
    write_csv(tmp_path / "sample_submission.csv", [{"id": "k20", "breed": "a"}])
    found = source(tmp_path, "image")
    assert found.labels == ["a", "b"] and set().union(*numbers(found).values()) == set(range(20))
    assert "are left out (6)" in found.notes[0]


def test_each_split_finds_its_own_image_of_a_name(tmp_path):
    for first, split in ((0, "train"), (100, "test")):
        for n in range(20):
            picture(tmp_path / split / f"{n}.png", first + n)
        write_csv(tmp_path / f"{split}.csv", [{"file": f"{n}.png", "y": n % 2} for n in range(20)])
    found = source(tmp_path, "image")
    assert numbers(found)["id_test"] == set(range(100, 120))
    assert not any("repeat" in note for note in found.notes)


def test_an_image_that_may_be_two_files_is_refused_until_the_folder_is_given(tmp_path):
    for n in range(20):
        picture(tmp_path / f"scans/{n}.png", n)
        picture(tmp_path / f"outlines/{n}.png", 100 + n)
    data = write_csv(tmp_path / "a.csv", [{"image_id": n, "y": n % 2} for n in range(20)])
    with pytest.raises(InputError, match=r"any of outlines/0.png, scans/0.png. Give --images"):
        source(data, "image")
    assert max(numbers(source(data, "image", images=tmp_path / "scans"))["train"]) < 20


def test_a_missing_image_is_not_replaced_by_its_namesake(tmp_path):
    for n in range(20):
        picture(tmp_path / f"images/{n}.png", n)
        picture(tmp_path / f"masks/{n}.png", 100 + n)
    (tmp_path / "images/3.png").unlink()
    data = write_csv(tmp_path / "a.csv", [{"file": f"{n}.png", "y": n % 2} for n in range(20)])
    with pytest.raises(InputError, match=r"missing: a.csv row 5"):
        source(data, "image")


@pytest.mark.parametrize("layout", ["one list", "a list each", "split first", "class first"])
def test_images_in_a_test_folder_are_never_trained_on(tmp_path, layout):
    rows = []
    for n in range(30):
        split, label = ("train", "test")[n >= 20], "ab"[n % 2]
        folder = {"split first": f"{split}/{label}", "class first": f"{label}/{split}"}
        rows.append({"file_name": f"{folder.get(layout, split)}/{n}.png", "label": label})
        picture(tmp_path / rows[-1]["file_name"], n)
    if layout == "one list":
        write_csv(tmp_path / "metadata.csv", rows)
    if layout == "a list each":
        rows = [row | {"file_name": f"{n}.png"} for n, row in enumerate(rows)]
        write_csv(tmp_path / "train/metadata.csv", rows[:20])
        write_csv(tmp_path / "test/metadata.csv", rows[20:])
    found = source(tmp_path, "image")
    assert found.labels == ["a", "b"] and numbers(found)["id_test"] == set(range(20, 30))


def test_the_user_says_which_of_two_levels_of_folders_is_the_class(tmp_path):
    for n in range(48):
        picture(tmp_path / ("day", "night")[n // 24] / ("cat", "dog")[n % 2] / f"{n}.png", n)
    with pytest.raises(InputError, match=r"--holdout domain=night.*--label folder"):
        source(tmp_path, "image")
    assert source(tmp_path, "image", label="folder").labels == ["day", "night"]
    found = source(tmp_path, "image", holdout="night")
    assert found.labels == ["cat", "dog"] and numbers(found)["ood_test"] == set(range(24, 48))


@pytest.mark.parametrize("out", ["results/train", "."])
def test_results_inside_the_data_are_not_read_as_data(cli, tmp_path, monkeypatch, out):
    for n in range(20):
        picture(tmp_path / ("cat", "dog")[n % 2] / f"{n}.png", n)
    monkeypatch.chdir(tmp_path)
    command = ("train", "--task", "image", "--preset", "smoke", "--data", ".", "--out", out)
    assert cli(*command) == 0
    (study,) = (tmp_path / out / "studies").iterdir()
    picture(study / "figures/curves.png", 0)
    assert cli("predict", out, "--data", ".") == 0 and "20 rows" in cli.out
    assert cli(*command) == 0 and not cli.trained and "Unread" not in cli.out


def test_predictions_beside_a_table_are_not_data(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "rows.csv", [{"x": n / 7, "y": n % 2} for n in range(40)])
    command = ("train", "--task", "table", "--preset", "smoke", "--data", ".")
    assert cli(*command) == 0
    assert cli("predict", "results/train", "--data", "rows.csv", "--out", "test.csv") == 0
    assert cli(*command) == 0 and not cli.trained
