"""`explain --html` and `--dot`, in the programs that read them."""

import html
import json
import re
import shutil
import subprocess
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

from command import MODEL, call, declare, node, text, write_model

SCRIPT = "<script>document.title='hit'</script>"
AWKWARD = '"] \\N &lt; <img src=x> \\'

# Acts as a reader would, and leaves what it saw in the page.
READER = """<script>
const open = () => [...document.querySelectorAll("section")].filter(x => x.offsetHeight > 0);
const seen = {title: document.title, scripts: document.scripts.length,
              images: document.images.length};
document.getElementById("layer2").dispatchEvent(new MouseEvent("click"));
seen.clicked = open().map(x => x.innerText);
const box = document.getElementById("search");
box.value = "<IMG";
box.dispatchEvent(new Event("input"));
seen.found = open().map(x => x.querySelector("h3").textContent);
seen.lit = [...document.querySelectorAll(".node:not(.dim)")].map(x => x.id);
seen.fills = [0, 2].map(i => document.querySelector(`#layer${i} path`).getAttribute("fill"));
document.body.textContent = JSON.stringify(seen);
</script>"""


@pytest.fixture
def model():
    nodes = [
        node("Neg", ["x"], ["a"], name=AWKWARD),
        node("Cast", ["a"], ["b"], name="widen", to=onnx.TensorProto.DOUBLE),
        node("MatMul", ["b", "w"], ["y"], name=SCRIPT),
    ]
    return write_model(nodes, [declare("x", shape=[1, 4])], [declare("y", "f8")], w=np.eye(4))


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_works_in_a_browser_and_names_stay_text(model):
    text("explain", model, "--measure", "--html", "page.html")
    page = Path("page.html").absolute()
    page.write_text(page.read_text() + READER)
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--user-data-dir=profile", *offline]
    command = ["chromium", *flags, "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))

    assert (seen["title"], seen["scripts"], seen["images"]) == ("model.onnx", 2, 0)
    (clicked,) = seen["clicked"]
    assert clicked.startswith(SCRIPT)
    assert "is float64" in clicked and "would take this layer with float32" in clicked
    assert re.search(r"multiply-adds, [\d.]+ [um]?s", clicked)
    assert (seen["found"], seen["lit"]) == ([AWKWARD], ["layer0"])
    assert seen["fills"][0] != seen["fills"][1]


def test_graphviz_reads_names_as_they_are_and_the_boundary_is_marked(model):
    text("explain", model, "--dot", "graph.dot")
    graph = json.loads(subprocess.check_output(["dot", "-Tjson", "graph.dot"]))
    labels = [step["text"] for x in graph["objects"] for step in x["_ldraw_"] if "text" in step]
    assert AWKWARD in labels
    assert [(x["tail"], x["head"]) for x in graph["edges"]] == [(0, 1), (1, 2)]
    assert [x.get("class") for x in graph["edges"]].count("shared") == 1


def test_the_page_needs_no_other_program():
    assert call("explain", MODEL, "--html", "page.html", env={"PATH": "."}).returncode == 0
    assert Path("page.html").read_text().count('class="node"') == 6


def test_boxes_lie_apart_and_arrows_run_down_between_them():
    nodes = [node("Sin", ["x"], ["mask"]), node("Cos", ["x"], ["h0"])]
    for i in range(4):
        nodes += [
            node("Tanh", [f"h{i}"], [f"a{i}"]),
            node("Exp", [f"h{i}"], [f"b{i}"]),
            node("Sum", [f"a{i}", "mask", f"b{i}", f"h{i}"], [f"h{i + 1}"]),
        ]
    text(
        "explain",
        write_model(nodes, [declare("x", shape=[4])], [declare("h4")]),
        "--html",
        "p.html",
    )
    svg = ElementTree.fromstring(
        re.search("<svg.*</svg>", Path("p.html").read_text(), re.DOTALL)[0]
    )

    def numbers(kind):
        paths = svg.findall(f"{{*}}g[@class='{kind}']/{{*}}path")
        return [(x.get("d"), [int(n) for n in re.findall(r"\d+", x.get("d"))]) for x in paths]

    def meet(a, b):
        return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]

    # Left, top, right and bottom. An outline starts after its first corner.
    boxes = [(x - r, y, x + width + r, y + 40) for _, (x, y, width, r, *_) in numbers("node")]
    assert len(boxes) == 22 and not any(meet(a, b) for a, b in combinations(boxes, 2))
    arrows = numbers("edge")
    # In each block, two functions have one input, and three sums have two.
    assert len(arrows) == 32 and all(points[1] < points[-1] for _, points in arrows)
    lanes = [(p[6], p[7], p[6], p[8]) for path, p in arrows if "V" in path]
    assert len(lanes) >= 8 and not any(meet(lane, box) for lane in lanes for box in boxes)
