import shutil

import numpy as np
import pytest
from PIL import Image

import mnnstudy
from mnnstudy.data.cache import DataCache
from mnnstudy.errors import UserError

IMAGES = np.random.default_rng(0).integers(256, size=(30, 12, 10, 3), dtype=np.uint8)
LABELS = np.repeat([0, 1, 2], 10)
CLASSES = np.array(["ant", "bée", "猫"])


@pytest.fixture
def load(tmp_path):
    def load(path):
        cache = DataCache(tmp_path / "cache")
        return cache.open(cache.describe(str(path)).fingerprint)

    return load


def npz(folder, **arrays):
    np.savez(folder / "data.npz", **arrays)
    return folder / "data.npz"


def class_folders(root, images=IMAGES, labels=LABELS):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / CLASSES[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / CLASSES[label] / f"{number:02}.PNG")
    return root


def test_validation_is_a_fifth_of_each_class_and_sets_no_statistic(tmp_path, load):
    data = load(npz(tmp_path, train_x=IMAGES, train_y=LABELS))
    train, validation = data.splits["train"], data.splits["val"]
    assert np.bincount(validation.labels).tolist() == [2, 2, 2]
    assert len({image.tobytes() for image in (*train.images, *validation.images)}) == 30
    assert data.mean == pytest.approx(train.images.mean(axis=(0, 1, 2)))
    assert data.std == pytest.approx(train.images.std(axis=(0, 1, 2)))
    assert isinstance(train.images, np.memmap)


@pytest.mark.parametrize(
    "arrays",
    [
        {"x_train": IMAGES, "y_train": LABELS[:, None], "classes": CLASSES},
        {"X_train": IMAGES.transpose(0, 3, 1, 2), "y_train": LABELS + 1, "classes": CLASSES},
        {"train_x": IMAGES, "train_y": CLASSES[LABELS]},
        {"x": IMAGES, "y": np.eye(3)[LABELS], "classes": CLASSES},
    ],
)
def test_an_npz_in_any_common_form_is_the_same_data_as_a_folder(tmp_path, load, arrays):
    assert (
        load(npz(tmp_path, **arrays)).fingerprint == load(class_folders(tmp_path / "f")).fingerprint
    )


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"pictures": IMAGES}, "expected train_x and train_y, found pictures"),
        ({"x": IMAGES, "y": LABELS, "test_x": IMAGES}, "come as a pair"),
        ({"x": IMAGES, "y": LABELS[1:]}, "one label for each of the 30"),
        ({"x": IMAGES, "y": LABELS.astype(object)}, "Python objects"),
        ({"x": IMAGES, "y": LABELS * 0}, "at least two classes"),
        ({"x": IMAGES[:21], "y": LABELS[:21]}, "at least 2 training images.*: 2"),
        ({"x": IMAGES[:, :, :4], "y": LABELS}, "12x4"),
        ({"x": IMAGES * np.nan, "y": LABELS}, "NaN"),
        (
            {"x": IMAGES, "y": LABELS, "x_test": IMAGES / 255, "y_test": LABELS},
            "differ in size or in type",
        ),
        (
            {"x": IMAGES, "y": LABELS, "x_test": IMAGES, "y_test": LABELS + 1},
            "label 3 has no training",
        ),
    ],
)
def test_a_bad_npz_is_named(tmp_path, load, arrays, message):
    with pytest.raises(UserError, match=message):
        load(npz(tmp_path, **arrays))


def test_clutter_is_ignored_and_a_class_missing_from_test_shifts_no_label(tmp_path, load):
    class_folders(tmp_path / "f" / "Train")
    class_folders(tmp_path / "f" / "TEST", IMAGES[20:], LABELS[20:])
    for clutter in (
        "__MACOSX/a.png",
        "Train/.ipynb_checkpoints/a.png",
        "Train/ant/._00.PNG",
        "Train/ant/Thumbs.db",
    ):
        (tmp_path / "f" / clutter).parent.mkdir(exist_ok=True)
        (tmp_path / "f" / clutter).write_text("clutter")
    data = load(tmp_path / "f")
    assert data.classes == tuple(CLASSES)
    assert data.splits["test"].labels.tolist() == [2] * 10


def test_images_of_any_mode_and_size_come_out_alike(tmp_path, load):
    root = class_folders(tmp_path / "f" / "train").parent
    test = root / "test" / "ant"
    test.mkdir(parents=True)
    grey = Image.new("RGB", (90, 70), (100, 100, 100))
    for mode, suffix in (("L", "png"), ("RGBA", "png"), ("CMYK", "jpg")):
        grey.convert(mode).save(test / f"{mode}.{suffix}")
    grey.quantize().save(test / "palette.gif")
    Image.fromarray(np.full((20, 20), 100 * 257, np.uint16)).save(test / "deep.png")
    images = load(root).splits["test"].images
    assert images.shape == (5, 64, 64, 3)
    assert np.abs(images.astype(int) - 100).max() <= 1


def test_exif_rotation_is_applied(tmp_path, load):
    upright = load(class_folders(tmp_path / "upright")).fingerprint
    root = class_folders(tmp_path / "turned")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(IMAGES[0])).save(root / "ant" / "00.PNG", exif=exif)
    assert load(root).fingerprint == upright


def test_a_broken_image_is_named(tmp_path, load):
    root = class_folders(tmp_path / "f")
    broken = root / "ant" / "03.PNG"
    broken.write_bytes(broken.read_bytes()[:100])
    with pytest.raises(UserError, match=r"03\.PNG: not a readable image"):
        load(root)


def test_the_fingerprint_follows_the_content_and_not_the_place(tmp_path, load):
    first = load(class_folders(tmp_path / "f")).fingerprint
    shutil.copytree(tmp_path / "f", tmp_path / "copy")
    assert load(tmp_path / "copy").fingerprint == first
    Image.fromarray(IMAGES[1]).save(tmp_path / "f" / "ant" / "00.PNG")
    assert load(tmp_path / "f").fingerprint != first


def test_without_a_test_split_there_is_no_test_accuracy(tmp_path):
    file = npz(tmp_path, x=IMAGES[..., 0] / 255, y=LABELS)
    settings = [f"dataset={file}", "backbone=small", "root.epochs=1", "joint.epochs=1"]
    ending = mnnstudy.train(*settings, store=tmp_path / "store")
    assert "val_accuracy" in ending
    assert "test_accuracy" not in ending
