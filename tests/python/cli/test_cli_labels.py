"""`run --labels`: the file's forms, and which outputs hold scores."""

from pathlib import Path

import numpy as np
import pytest

from command import declare, error, node, parsed, saved, text, write_model

SCORES = np.array([[0.125, 0.5, 0, 0.25]], np.float32)


def command(labels, *outputs):
    """Runs a model that gives these outputs, with these labels."""
    Path("labels.txt").write_bytes(labels.encode() if isinstance(labels, str) else labels)
    arrays = dict(enumerate(outputs or [SCORES]))
    model = write_model(
        [node("Identity", [f"x{k}"], [f"y{k}"]) for k in arrays],
        *([declare(f"{side}{k}", v.dtype, v.shape) for k, v in arrays.items()] for side in "xy"),
    )
    files = [f"--input={saved(array, f'{k}.npy')}" for k, array in arrays.items()]
    return "run", model, *files, "--labels", "labels.txt"


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("3 d\n1  b b\n\n0\ta\n2 c\n", ["b b", "d", "a", "c"]),
        ("0: a\n1:b\n2,c\n3. d", ["b", "d", "a", "c"]),
        ("1 b\n3 d", ["b", "d", "", ""]),
        ("0 a\n1\n2 c\n3 4 wheels", ["", "4 wheels", "a", "c"]),
        ("1 star\n2 stars\n3 stars\n4 stars", ["2 stars", "4 stars", "1 star", "3 stars"]),
        ("10 p\n100 p\n20 p\n5 p", ["100 p", "5 p", "10 p", "20 p"]),
        ("1 up\n2 up\n3 up\nfist", ["2 up", "fist", "1 up", "3 up"]),
        ("3\n2\n1\n0", ["2", "0", "3", "1"]),
    ],
)
def test_a_leading_number_is_the_class_unless_it_is_part_of_the_name(labels, expected):
    top = parsed(*command(labels))["top"]
    assert [x["class"] for x in top] == [1, 3, 0, 2]
    assert [x["label"] for x in top] == expected


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ("a\n\nb\nc\n", "has 3 labels, but no output has that many scores (line 2 is blank"),
        ("\na\nb\nc\n", "line 1 is blank"),
        ("a\nb\n\xa0\nc\n", "line 3 is blank"),
        ("0 a\n1 b\n2 c\n", "from 0 to 2"),
        ("0 a\n1 b\n2 c\n7 d\n", "from 0 to 7 (line 4)"),
        ("2 b\n1 a\n3 c\n4 d\n", "from 1 to 4"),
        ("0 a\n1 b\n1 c\n3 d\n", "line 3, '1 c', repeats a number"),
        ("id,name\n0,a\n1,b\n2,c\n", "line 1, 'id,name', has no class number"),
        ("a\nb\ncafé\nd".encode("latin-1"), r"line 3, 'caf\xe9', is not UTF-8"),
        (b"a\nb\nc\nd\xc3", "line 4"),
    ],
)
def test_a_file_that_could_name_the_wrong_class_is_refused(labels, cause):
    assert cause in error(*command(labels))


def test_each_item_of_a_batch_is_ranked():
    batch = np.array([[0.25, 0.75], [1, 0]], np.float32)
    top = parsed(*command("a\nb", batch))["top"]
    assert [(x["item"], x["label"]) for x in top] == [(0, "b"), (0, "a"), (1, "a"), (1, "b")]
    assert text(*command("a\nb", batch)).splitlines()[-1].split() == ["1", "0.0000", "1", "b"]
    assert "2 scores an item in [2, 2]" in error(*command("a\nb\nc\nd", batch))


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        ([np.zeros((1, 4, 4), "f4"), np.array([[16, 0, 2, 2]], "f4"), SCORES], "a detector's"),
        ([SCORES, np.array([[9, 3, 0, 7]])], "class numbers: float32 [1, 4], int64 [1, 4]"),
        ([SCORES.reshape(1, 2, 2)], "the model gives float32 [1, 2, 2]"),
    ],
)
def test_outputs_that_are_not_class_scores_are_not_ranked(outputs, cause):
    assert cause in error(*command("a\nb\nc\nd", *outputs))


def test_scores_are_found_beside_the_winning_class():
    assert parsed(*command("a\nb\nc\nd", np.array([1]), SCORES))["top"][0]["label"] == "b"
