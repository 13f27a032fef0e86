import numpy as np
import pytest

from mcm.errors import InputError
from mcm.kinds import loading
from mcm.kinds.images import labels


def load(root, preset="", **options):
    return loading.load(root=str(root), task=preset, **options)


def test_cycle_gan_folders(tmp_path, folder, numbers):
    for name, count in {"trainA": 40, "trainB": 45, "testA": 3, "testB": 3}.items():
        folder(f"horse2zebra/{name}", count)
    task, pairs = load(tmp_path / "horse2zebra")
    assert (task.name, len(numbers(task.a)), pairs) == ("horse2zebra-A-B", 40, None)
    back, _ = load(tmp_path / "horse2zebra", reverse=True)
    assert (back.name, len(numbers(back.a)), len(numbers(back.b))) == ("horse2zebra-B-A", 45, 40)


def test_secretly_paired_cycle_gan_folders_are_halved(tmp_path, folder, numbers):
    for side in "AB":
        folder(f"cityscapes/train{side}", 80, f"{{}}_{side}.png")
        folder(f"cityscapes/test{side}", 12, f"{{}}_{side}.png")
    task, pairs = load(tmp_path / "cityscapes")
    assert sorted(numbers(task.a) + numbers(task.b)) == list(range(80))
    assert any("disjoint halves" in note for note in task.notes)
    assert (len(pairs.inputs), task.b.format.palette) == (12, "cityscapes")
    np.testing.assert_array_equal(pairs.inputs, pairs.targets)


@pytest.mark.parametrize(("name", "held_out"), [("edges2shoes", "val"), ("maps", "test")])
def test_side_by_side_files(tmp_path, save, numbers, name, held_out):
    for n in range(85):
        pixels = np.full((20, 40, 3), n, np.uint8)
        pixels[:, 20:, 1] = 255
        save(tmp_path / name / ("train" if n < 80 else held_out) / f"{n}_AB.png", pixels)
    task, pairs = load(tmp_path / name)
    assert sorted(numbers(task.a) + numbers(task.b)) == list(range(80))
    assert (task.a.format.channels, task.b.format.channels) == (1, 3)
    assert task.a.format.thicken_edges == (name == "edges2shoes")
    assert not task.b.format.thicken_edges
    assert pairs.inputs[:, 0, -1, 0].tolist() == list(range(80, 85))
    assert pairs.targets[:, 0, 0].tolist() == [[n, 255, n] for n in range(80, 85)]

    back, reversed_pairs = load(tmp_path / name, reverse=True)
    assert back.b.format == task.a.format
    np.testing.assert_array_equal(reversed_pairs.inputs, pairs.targets)

    train = tmp_path / name / "train"
    halves, _ = loading.load(a=f"{train}:left", b=f"{train}:right")
    assert halves.b.digest == task.b.digest


@pytest.mark.parametrize("with_ids", [True, False])
def test_cityscapes(tmp_path, save, with_ids):
    ids = np.tile(np.repeat([7, 26], [15, 21]).astype(np.uint8), (18, 1))
    colours = np.where(ids[..., None] == 7, (128, 64, 128, 255), (0, 0, 142, 255)).astype(np.uint8)
    for n in range(84):
        frame = f"{'train' if n < 80 else 'val'}/ulm/ulm_{n:06}_000019"
        save(tmp_path / f"leftImg8bit/{frame}_leftImg8bit.png", (n, 9, 99), (36, 18))
        save(tmp_path / f"gtFine/{frame}_gtFine_color.png", colours)
        if with_ids:
            save(tmp_path / f"gtFine/{frame}_gtFine_labelIds.png", ids)
    task, pairs = load(tmp_path)
    assert (task.name, len(task.a.train), len(task.b.train)) == ("cityscapes-photos-labels", 32, 32)
    assert pairs.inputs[:, 0, 0, 0].tolist() == [80, 81, 82, 83]
    assert np.unique(pairs.targets.reshape(-1, 3), axis=0).tolist() == [[0, 0, 142], [128, 64, 128]]
    assert labels.score(task.b.format.encode(pairs.targets), pairs.targets)["pixel_accuracy"] == 1


def write_celeba(root, save, layout):
    """Image n is male if odd, blond and in glasses below 50, and black-haired from 45."""
    kaggle = layout == "kaggle"
    images, annotations, evaluation = {
        "official": ("img_align_celeba", "", ""),
        "nested": ("Img/img_align_celeba", "Anno", "Eval"),
        "kaggle": ("img_align_celeba/img_align_celeba", "", ""),
    }[layout]
    header = ["Black_Hair", "Blond_Hair", "Eyeglasses", "Male"]
    attributes = [["image_id", *header]] if kaggle else [["110"], header]
    partition = [["image_id", "partition"]] if kaggle else []
    for n in range(110):
        name = f"{n:06}.jpg"
        save(root / images / name, n, (18, 22), quality=100)
        attributes.append([name, *("1" if x else "-1" for x in (n >= 45, n < 50, n < 50, n % 2))])
        partition.append([name, "0" if n < 100 else "2"])
    for path, rows in (
        (root / annotations / "list_attr_celeba", attributes),
        (root / evaluation / "list_eval_partition", partition),
    ):
        path.parent.mkdir(exist_ok=True)
        text = "".join(("," if kaggle else "  ").join(row) + "\r\n" for row in rows)
        path.with_suffix(".csv" if kaggle else ".txt").write_bytes(text.encode())


@pytest.mark.parametrize("layout", ["official", "nested", "kaggle"])
def test_celeba_presets(tmp_path, save, numbers, layout):
    write_celeba(tmp_path, save, layout)
    groups = {
        "male": range(1, 100, 2),
        "female": range(0, 100, 2),
        "blond": range(45),
        "black": range(50, 100),
        "glasses": range(50),
        "none": range(50, 100),
    }
    for preset in loading.PRESETS:
        task, pairs = load(tmp_path, preset, image_size=16, channels=1)
        assert [numbers(task.a), numbers(task.b)] == [list(groups[x]) for x in preset.split("2")]
        assert pairs is None


def test_celeba_mistakes(tmp_path, save):
    write_celeba(tmp_path, save, "official")
    with pytest.raises(InputError, match=r"--config\.data\.attribute.*male2female"):
        load(tmp_path)
    with pytest.raises(InputError, match="one of Eyeglasses"):
        load(tmp_path, attribute="glasses")
    with pytest.raises(InputError, match="no preset"):
        load(tmp_path, "cat2dog")
    with (tmp_path / "list_attr_celeba.txt").open("a") as file:
        file.write("000110.jpg 1")
    with pytest.raises(InputError, match="1 values for 000110"):
        load(tmp_path, attribute="Male")


def test_other_roots_are_explained(tmp_path, folder):
    folder("half/trainA", 1)
    folder("single/train", 1)
    folder("whole/trainA", 1)
    folder("whole/trainB", 1)
    for name, message in {
        "missing": "does not exist",
        ".": "no known layout",
        "half": "trainB does not exist",
        "single": "too narrow",
    }.items():
        with pytest.raises(InputError, match=message):
            load(tmp_path / name)
    with pytest.raises(InputError, match="not CelebA"):
        load(tmp_path / "whole", "male2female")
