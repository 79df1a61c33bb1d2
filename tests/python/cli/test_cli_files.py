"""What the commands may replace, and what they leave behind."""

import os
import resource
from pathlib import Path

import numpy as np
import onnx
import pytest

from command import MODEL, call, counting_loop, declare, echo, error, node, saved, text, write_model

WRITERS = [("explain", "--html"), ("explain", "--dot"), ("profile", "--runs=1", "--trace")]


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused(*arguments, **options):
    """The message of a command that must fail and change no file."""
    before = contents()
    message = error(*arguments, **options)
    assert contents() == before
    return message


def negation(name="flip"):
    flip = node("Neg", ["x"], ["y"], name=name)
    return write_model([flip], [declare("x", shape=[400])], [declare("y")])


def small_files():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


@pytest.mark.parametrize("writer", WRITERS)
def test_a_model_is_never_replaced(writer):
    model = negation()
    os.symlink(model, "link")
    assert "reads that file, as 'model.onnx'" in refused(*writer, "link", model)
    assert "'model.onnx': it exists and is not a" in refused(*writer, model, MODEL)


@pytest.mark.parametrize(
    ("writer", "theirs"),
    list(zip(WRITERS, ["<!DOCTYPE html>\n<p>", "digraph model {\n}", "{}"], strict=True)),
)
def test_only_an_empty_file_or_an_earlier_report_is_replaced(writer, theirs):
    Path("theirs").write_text(theirs)
    assert "it exists" in refused(*writer, "theirs", MODEL)
    Path("ours").touch(0o600)
    os.symlink("ours", "link")
    text(*writer, "link", MODEL)
    assert "File too large" in refused(*writer, "ours", negation(), preexec_fn=small_files)
    text(*writer, "ours", negation())
    assert "flip" in Path("link").read_text()
    assert Path("ours").stat().st_mode & 0o777 == 0o600


def test_a_report_can_go_to_a_pipe():
    assert text("explain", MODEL, "--dot", "/dev/stdout").startswith("digraph")


def test_two_reports_cannot_share_a_file():
    assert "same file" in refused("explain", MODEL, "--dot", "a", "--html", "./a")


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize(("flag", "name"), [("-o", "output_0.npy"), ("--dump", "0000_flip.npy")])
def test_an_input_is_never_replaced(flag, name, link):
    link(saved(np.ones(400), name), "x.npy")
    assert "reads that file" in refused("run", negation(), "-i", "x.npy", flag, ".")


def test_external_data_are_never_replaced():
    weights = np.ones(4, np.float32)
    ports = [declare("x", shape=[4])], [declare("y")]
    model = onnx.load(write_model([node("Add", ["x", "w"], ["y"])], *ports, w=weights))
    size = Path(saved(weights, "output_0.npy")).stat().st_size
    (tensor,) = model.graph.initializer
    onnx.external_data_helper.set_external_data(tensor, "output_0.npy", size - 16, 16)
    tensor.ClearField("raw_data")
    Path("model.onnx").write_bytes(model.SerializeToString())
    assert "reads that file" in refused("run", "model.onnx", "-i", saved(weights), "-o", ".")


def test_a_dump_replaces_only_its_own_index():
    run = "run", negation(), "-i", saved(np.ones(400)), "--dump"
    Path("index.json").write_text('[\n  {\n    "name": "mine"\n  }\n]\n')
    assert "not an index that --dump wrote" in refused(*run, ".")
    text(*run, "dump")
    text(*run, "dump")
    assert "File too large" in refused(*run, "dump", preexec_fn=small_files)


@pytest.mark.parametrize(
    "flags",
    [("run", "-o", "x.npy/a"), ("run", "--dump", "x.npy"), ("profile", "--trace", "no/a")],
)
def test_a_bad_destination_is_refused_before_the_run(flags):
    assert "cannot write" in refused(*flags, counting_loop(), "-i", saved(2**62), "--timeout", 1)


def test_outputs_are_not_mixed_with_an_earlier_models():
    run = "run", echo([1]), "-i", saved([1.0]), "-o", "."
    saved([2.0], "output_0.npy"), saved([2.0], "output_1.old.npy")
    text(*run)
    saved([2.0], "output_1.npy")
    assert "has 1 output, so output_1.npy there would pass for" in refused(*run)


def test_a_dump_points_out_an_earlier_ones_files():
    flags = "-i", saved(np.ones(400)), "--dump", "dump"
    text("run", negation("old"), *flags)
    result = call("run", negation("new"), *flags)
    assert result.returncode == 0 and "1 array from before, such as '0000_old.npy'" in result.stderr
    assert Path("dump/0000_old.npy").exists()
