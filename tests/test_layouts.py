"""Image folders as people lay them out."""

from pathlib import Path

import pytest

from bayescl.data.layouts import find_images

PETS = ["cat", "dog"]


def found_in(root, *places):
    """The labels in each split, of a folder with one image in each place."""
    for place in places:
        Path(root, place).mkdir(parents=True, exist_ok=True)
        Path(root, place, "1.png").touch()
    return {split: [label for _, label in rows] for split, rows in find_images(root).items()}


def with_pets(*parents):
    return [f"{parent}/{pet}" for parent in parents for pet in PETS]


@pytest.mark.parametrize(
    ("places", "splits"),
    [
        (with_pets("pets"), ["train"]),
        (with_pets("archive/pets/v2"), ["train"]),
        (with_pets("test"), ["train"]),
        (with_pets("data/train", "data/test"), ["train", "test"]),
        (with_pets("training_set", "test_set"), ["train", "test"]),
        (with_pets("TrainData", "val2017", "Testing"), ["train", "validation", "test"]),
        (with_pets("train", "dev"), ["train", "validation"]),
        (with_pets("seg_train/seg_train", "seg_test/seg_test"), ["train", "test"]),
        (with_pets("train/images", "test"), ["train", "test"]),
        (["cat/train", "cat/test", "dog/train", "dog/test"], ["train", "test"]),
        (["cat/2019", "dog/2019"], ["train"]),
        (["cat/siamese", "dog/collie"], ["train"]),
    ],
)
def test_common_layouts(tmp_path, places, splits):
    assert found_in(tmp_path, *places) == dict.fromkeys(splits, PETS)


@pytest.mark.parametrize(
    ("places", "cause"),
    [
        (with_pets("train", "test", "extra"), "'extra' is not train"),
        (with_pets("train", "holdout"), "'holdout' is not train"),
        (with_pets("train", "val", "dev"), "two validation splits, 'dev' and 'val'"),
        (with_pets("val", "test"), "none to train on"),
        (with_pets("monday", "tuesday"), r"\['monday', 'tuesday'\] hold \['cat', 'dog'\]"),
        (with_pets("batch1", "batch2"), "either could be the classes"),
        (["learn/0", "learn/1", "holdout/0", "holdout/1"], "either could be the classes"),
        (["train", "test"], "no class folders"),
    ],
)
def test_an_ambiguous_layout_is_refused_by_name(tmp_path, places, cause):
    with pytest.raises(ValueError, match=cause):
        found_in(tmp_path, *places)


def test_a_train_folder_settles_which_level_is_the_classes(tmp_path):
    places = [f"train/{pet}/{where}" for pet in PETS for where in ("indoor", "outdoor")]
    assert found_in(tmp_path, *places) == {"train": ["cat", "cat", "dog", "dog"]}


def test_classes_may_have_a_splits_word_in_their_names(tmp_path):
    names = ["test tube", "toy train", "whisk"]
    assert found_in(tmp_path, *names) == {"train": names}


def test_images_with_no_class_are_not_left_out_in_silence(tmp_path):
    with pytest.warns(UserWarning, match=r"1\.png"):
        assert found_in(tmp_path, ".", *PETS) == {"train": PETS}
