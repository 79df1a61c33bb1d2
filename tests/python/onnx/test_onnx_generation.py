"""Decoders with the cache in the session, against ONNX Runtime with the cache fed back."""

import pickle

import numpy as np
import pytest
from onnx_models import (
    assert_outputs,
    declare,
    floats,
    graph,
    ints,
    load,
    microsoft,
    model,
    node,
    oracle,
)

import lamina

HEADS, DEPTH, WORDS = 2, 8, 11
PAST = ["past_key_values.0.key", "past_key_values.0.value"]
PRESENT = ["present.0.key", "present.0.value"]


def heads(name):
    return [
        node("Reshape", [name, "split"], [f"{name}_split"]),
        node("Transpose", [f"{name}_split"], [f"{name}_heads"], perm=[0, 2, 1, 3]),
    ]


def spelt_out(keys, values, result="attended"):
    return [
        node("Transpose", [keys], [f"{result}_keys"], perm=[0, 1, 3, 2]),
        node("MatMul", ["q_heads", f"{result}_keys"], [f"{result}_scores"]),
        node("Softmax", [f"{result}_scores"], [f"{result}_weights"]),
        node("MatMul", [f"{result}_weights", values], [result]),
    ]


def joins(results):
    pairs = zip(PAST, ["k_heads", "v_heads"], results, strict=True)
    return [node("Concat", [old, new], [both], axis=2) for old, new, both in pairs]


ALL_HEADS = [*heads("q"), *heads("k"), *heads("v")]
ATTENTIONS = {
    "concatenated": [*ALL_HEADS, *joins(PRESENT), *spelt_out(*PRESENT)],
    "standard": [
        node(
            "Attention",
            ["q", "k", "v", "", *PAST],
            ["attended", *PRESENT],
            is_causal=1,
            q_num_heads=HEADS,
            kv_num_heads=HEADS,
        )
    ],
    "grouped": [
        node("ReduceSum", ["mask", "second"], ["lengths"], keepdims=0),
        node("Sub", ["lengths", "second"], ["last"]),
        node("Cast", ["last"], ["last32"], to=6),
        node("Shape", ["mask"], ["total"], start=1),
        node("Cast", ["total"], ["total32"], to=6),
        microsoft(
            "GroupQueryAttention",
            ["q", "k", "v", *PAST, "last32", "total32"],
            ["attended", *PRESENT],
            num_heads=HEADS,
            kv_num_heads=HEADS,
        ),
    ],
    "rescaled": [
        *ALL_HEADS,
        *joins(["keys", "values"]),
        node("Mul", ["keys", "half"], [PRESENT[0]]),
        node("Mul", ["values", "half"], [PRESENT[1]]),
        *spelt_out("keys", "values"),
    ],
}


def decoder(attention, past=PAST, present=PRESENT, others=()):
    """The last step looks up `probe`, so a bad one fails the run after the cache was written."""
    width = HEADS * DEPTH
    constants = {name: floats(WORDS, width, seed=seed) for seed, name in enumerate("QKV")}
    constants |= {"split": ints(0, 0, HEADS, DEPTH), "second": ints(1), "half": np.float32(0.5)}
    nodes = [node("Gather", [name.upper(), "ids"], [name]) for name in "qkv"]
    nodes += [*attention, node("Gather", ["attended", "probe"], ["y"], axis=-1)]
    inputs = [
        declare("ids", np.int64, ["batch", "new"]),
        declare("mask", np.int64, ["batch", "all"]),
        declare("probe", np.int64, [DEPTH]),
        *others,
        *(declare(name, shape=["batch", HEADS, f"past_{name[-9:]}", DEPTH]) for name in past),
    ]
    return model(nodes, inputs, ["y", *present], constants, opset=23)


def feed(held, count, batch=1):
    ids = np.random.default_rng([held, count]).integers(WORDS, size=(batch, count))
    return {"ids": ids, "mask": np.ones((batch, held + count), np.int64), "probe": np.arange(DEPTH)}


class Pair:
    """Runs both engines, and holds Lamina to the other's output."""

    def __init__(self, form, batch=1, **options):
        self.proto = decoder(ATTENTIONS[form])
        self.session = load(self.proto, **{"kv_cache": 12, **options})
        self.empty(batch)

    def empty(self, batch):
        self.cache = [np.zeros((batch, HEADS, 0, DEPTH), np.float32)] * 2

    def step(self, count):
        batch, _, held, _ = self.cache[0].shape
        given = feed(held, count, batch)
        y, *self.cache = oracle(self.proto, given | dict(zip(PAST, self.cache, strict=True)))
        assert_outputs(self.session.run(given), [y])
        assert self.session.cached_length == held + count


forms = pytest.mark.parametrize("form", ATTENTIONS)


@forms
@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(
    "options", [{}, {"threads": 2}, {"backends": "CpuRef", "simplify": False}], ids=str
)
def test_the_session_keeps_the_cache(form, batch, options):
    pair = Pair(form, batch, **options)
    assert [port.name for port in pair.session.inputs] == ["ids", "mask", "probe"]
    assert [port.name for port in pair.session.outputs] == ["y"]
    for count in (4, 1, 1, 1, 1, 1, 1, 1, 1):
        pair.step(count)


@forms
def test_a_rewound_session_goes_on_from_there(form):
    pair = Pair(form)
    for count in (3, 1, 4):
        pair.step(count)
    pair.session.rewind(2)
    pair.cache = [part[:, :, :2] for part in pair.cache]
    for count in (1, 3, 1):
        pair.step(count)
    with pytest.raises(
        lamina.InvalidArgument, match="holds 7 positions, and cannot be rewound to 8"
    ):
        pair.session.rewind(8)


@forms
def test_a_reset_allows_another_batch(form):
    pair = Pair(form)
    for batch in (1, 4, 2):
        pair.session.reset()
        pair.empty(batch)
        for count in (5, 1, 1):
            pair.step(count)


@forms
def test_failed_runs_leave_the_cache_whole(form):
    pair = Pair(form)
    pair.step(5)
    pair.step(1)
    with pytest.raises(lamina.Error, match="99"):
        pair.session.run(feed(6, 2) | {"probe": np.full(DEPTH, 99)})
    with pytest.raises(lamina.InvalidArgument, match="holds 6 positions, this run needs 13"):
        pair.session.run(feed(6, 7))
    with pytest.raises(lamina.InvalidArgument):
        pair.session.run(feed(6, 1, batch=2))
    pair.step(6)


@forms
def test_the_cache_can_be_saved_and_pickled(form):
    pair = Pair(form)
    pair.step(3)
    saved, cache, copy = pair.session.state(), pair.cache, pickle.loads(pickle.dumps(pair.session))
    pair.step(2)
    pair.session.set_state(saved)
    for session in (pair.session, copy):
        pair.session, pair.cache = session, cache
        pair.step(1)
    with pytest.raises(lamina.InvalidArgument, match=r"the cache 'past_key_values\.0\.value' is"):
        copy.set_state([saved[0], floats(3)])
    pair.step(1)


def test_a_merged_decoder_writes_the_encoders_keys_once():
    def branch(name, nodes, keys):
        results = [f"{name}_{part}" for part in ("k", "v", "cross", "own", "other", "sum")]
        nodes = [*nodes, *spelt_out(*results[:2], results[3]), *spelt_out(keys, keys, results[4])]
        nodes.append(node("Add", results[3:5], [results[5]]))
        return graph(nodes, [], [results[5], *results[:3]])

    first = [node("Identity", [f"{part}_heads"], [f"first_{part}"]) for part in "kv"]
    first.append(node("Neg", ["encoded"], ["first_cross"]))
    later = joins(["later_k", "later_v"])
    later.append(node("Neg", ["q_heads"], ["later_cross"]))
    past, present = [*PAST, "past_key_values.0.encoder.key"], [*PRESENT, "present.0.encoder.key"]
    choice = node(
        "If",
        ["use_cache_branch"],
        ["attended", *present],
        then_branch=branch("later", later, past[2]),
        else_branch=branch("first", first, "first_cross"),
    )
    others = [
        declare("encoded", shape=[1, HEADS, 20, DEPTH]),
        declare("use_cache_branch", bool, [1]),
    ]
    proto = decoder([*ALL_HEADS, choice], past, present, others)
    session = load(proto, kv_cache=8)
    for seed in range(2):
        cache = dict.fromkeys(past, np.zeros((1, HEADS, 0, DEPTH), np.float32))
        for held, count in [(0, 3), (3, 1), (4, 1)]:
            given = feed(held, count) | {"encoded": floats(1, HEADS, 20, DEPTH, seed=seed)}
            y, *results = oracle(proto, given | cache | {"use_cache_branch": np.array([held > 0])})
            cache.update(zip(PAST if held else past, results, strict=False))
            assert_outputs(session.run(given), [y])
        session.reset()


def test_a_model_without_a_cache_is_refused():
    proto = model([node("Neg", ["x"], ["y"])], {"x": floats(2)})
    with pytest.raises(lamina.InvalidArgument, match=r"no input named 'past\.\.\.'"):
        load(proto, kv_cache=8)
