"""Attention operators and their caches, with several shapes in one session."""

import numpy as np
import pytest
from onnx_models import (
    assert_matches,
    assert_outputs,
    declare,
    floats,
    free_model,
    layer_types,
    load,
    microsoft,
    model,
    node,
    oracle,
)

import lamina

HEADS, GROUPS, DEPTH = 6, 2, 32
CACHES = ["past_key", "past_value"]
PRESENTS = ["present_key", "present_value"]
ANGLES = np.outer(np.arange(40), 100.0 ** -(np.arange(DEPTH // 2) / 8)).astype(np.float32)
TABLES = {"cos": np.cos(ANGLES), "sin": np.sin(ANGLES)}


def int32(*values):
    return np.array(values, np.int32)


def tokens(batch, count, groups=GROUPS):
    sizes = {"q": HEADS, "k": groups, "v": groups}
    return {n: floats(batch, count, h * DEPTH, seed=ord(n)) for n, h in sizes.items()}


def cache(batch, length, groups=GROUPS):
    return {name: floats(batch, groups, length, DEPTH, seed=len(name)) for name in CACHES}


def sequence_axes(*names):
    return {key: {0: "batch", 1: "new"} for key in names}


DECODER_AXES = sequence_axes(*"qkv", "positions") | {n: {0: "batch", 2: "past"} for n in CACHES}


def decode(nodes, feed_for, constants=None, opset=23, axes=None, counts=(5, 1, 1, 3, 1), room=0):
    """Feeds each present back as the next past. `feed_for(past, count)` gives the other inputs."""
    first = feed_for(0, counts[0])
    caches = {name: 0 * x for name, x in cache(len(first["q"]), room).items()}
    axes = DECODER_AXES | (axes or {})
    proto = free_model(nodes, first | caches, axes, ["y", *PRESENTS], constants, opset)
    for session in load(proto, backends="CpuRef", simplify=False), load(proto):
        past, state = 0, caches
        for count in counts:
            feed = feed_for(past, count) | state
            found = session.run(feed)
            assert_outputs(found, oracle(proto, feed))
            past, state = past + count, dict(zip(CACHES, found[1:], strict=True))
    assert not session.explain().simplified_for_each_shape
    return session


def onnx_attention(*inputs, outputs=("y", *PRESENTS), **attributes):
    return node("Attention", inputs, outputs, q_num_heads=HEADS, kv_num_heads=GROUPS, **attributes)


def with_positions(past, count, batch=2):
    positions = np.tile(np.arange(past, past + count), (batch, 1))
    return tokens(batch, count) | {"positions": positions}


def test_a_causal_decoder_needs_no_mask_and_copies_its_cache_once():
    nodes = [
        node("RotaryEmbedding", ["q", "cos", "sin", "positions"], ["q2"], num_heads=HEADS),
        node("RotaryEmbedding", ["k", "cos", "sin", "positions"], ["k2"], num_heads=GROUPS),
        onnx_attention("q2", "k2", "v", "", *CACHES, is_causal=1),
    ]
    types = layer_types(decode(nodes, with_positions, TABLES))
    work = sorted(name for name in types if name not in ("Reshape", "Transpose"))
    assert work == ["Attention", *["Concat"] * 2, *["RotaryEmbedding"] * 2]


@pytest.mark.parametrize("causal", [0, 1])
def test_a_query_whose_keys_are_all_padding_gives_zeros(causal):
    def feed_for(past, count):
        mask = np.ones((2, 1, count, past + count), bool)
        mask[1, ..., :2] = mask[0, :, 0] = False
        return tokens(2, count) | {"mask": mask}

    nodes = [onnx_attention(*"qkv", "mask", *CACHES, is_causal=causal, softcap=3.0)]
    decode(nodes, feed_for, axes={"mask": {0: "batch", 2: "new", 3: "all"}})


def test_causal_cross_attention_counts_from_the_first_key():
    feeds = [tokens(2, keys) | {"q": tokens(2, 3)["q"]} for keys in (7, 3, 2)]
    nodes = [onnx_attention(*"qkv", outputs=["y"], is_causal=1)]
    axes = {"q": {1: "queries"}, "k": {1: "keys"}, "v": {1: "keys"}}
    assert_matches(free_model(nodes, feeds[0], axes, opset=23), *feeds)


def test_a_fixed_cache_is_read_only_as_far_as_it_is_filled():
    nodes = [
        node("TensorScatter", ["past_key", "k", "starts"], ["present_key"], axis=1),
        node("TensorScatter", ["past_value", "v", "starts"], ["present_value"], axis=1),
        onnx_attention("q", *PRESENTS, "", "", "", "lengths", outputs=["y"], is_causal=1),
    ]
    feeds = [
        tokens(2, count)
        | {name: floats(2, 12, GROUPS * DEPTH, seed=len(name)) for name in CACHES}
        | {"starts": np.array(starts), "lengths": np.array(starts) + count}
        for count, starts in [(4, [0, 0]), (1, [4, 11]), (2, [7, 3])]
    ]
    proto = free_model(nodes, feeds[0], sequence_axes(*"qkv"), ["y", *PRESENTS], opset=24)
    session = assert_matches(proto, *feeds)
    assert not {"Select", "ScatterElements"} & set(layer_types(session))
    for start in 11, -1, 2**32:
        with pytest.raises(lamina.RunError, match="out of range for a cache of 12"):
            session.run(feeds[-1] | {"starts": np.array([0, start])})


def group_query(inputs=(*"qkv", *CACHES), extra=(), outputs=("y", *PRESENTS), **attributes):
    inputs = [*inputs, "last", "total", *extra]
    attributes = {"num_heads": HEADS, "kv_num_heads": GROUPS} | attributes
    return microsoft("GroupQueryAttention", inputs, outputs, **attributes)


LENGTHS = {"one": np.array([1]), "axis": np.array(1)}
# As ONNX Runtime's model builder writes them.
LENGTHS_FROM_MASK = [
    node("ReduceSum", ["mask", "one"], ["counts"], keepdims=0),
    node("Sub", ["counts", "one"], ["wide_last"]),
    node("Cast", ["wide_last"], ["last"], to=6),
    node("Shape", ["mask"], ["shape"]),
    node("Gather", ["shape", "axis"], ["wide_total"]),
    node("Cast", ["wide_total"], ["total"], to=6),
]


def with_mask(past, count):
    return tokens(1, count) | {"mask": np.ones((1, past + count), np.int64)}


@pytest.mark.parametrize("room", [0, 16], ids=["growing", "fixed"])
@pytest.mark.parametrize(
    ("extra", "attributes"),
    [
        ([], {}),
        (["cos", "sin"], {"do_rotary": 1}),
        (["cos", "sin"], {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.1}),
        ([], {"local_window_size": 3, "softcap": 1.5}),
        ([], {"causal": 0}),
        ([], {"smooth_softmax": 1}),
        (["", "", "", "", "sinks"], {"local_window_size": 4}),
    ],
)
def test_group_query_attention_decodes(room, extra, attributes):
    nodes = [*LENGTHS_FROM_MASK, group_query(extra=extra, **attributes)]
    constants = TABLES | LENGTHS | {"sinks": floats(HEADS)}
    decode(nodes, with_mask, constants, 21, {"mask": {0: "batch", 1: "all"}}, room=room)


def test_the_layers_of_a_decoder_share_their_positions():
    def layer_count(layers):
        nodes = list(LENGTHS_FROM_MASK)
        for index in range(layers):
            query = f"y{index - 1}" if index else "q"
            outputs = ["y", *PRESENTS] if index + 1 == layers else [f"y{index}"]
            nodes.append(group_query([query, "k", "v", *CACHES], TABLES, outputs, do_rotary=1))
        feed = with_mask(4, 3) | cache(1, 4)
        axes = DECODER_AXES | {"mask": {0: "batch", 1: "all"}}
        session = load(free_model(nodes, feed, axes, ["y", *PRESENTS], TABLES | LENGTHS, 21))
        session.run(feed)
        assert not session.explain().simplified_for_each_shape
        return layer_types(session).count("ElementwiseBinary")

    assert layer_count(3) == layer_count(1)


def test_group_query_attention_takes_packed_inputs_positions_and_a_bias():
    def feed_for(past, count):
        feed = with_positions(past, count, batch=1)
        return {
            "q": np.concatenate([feed[name] for name in "qkv"], 2),
            "positions": 2 * feed["positions"] + 3,
            "bias": floats(1, HEADS, count, past + count),
            "last": int32(past + count - 1),
            "total": np.array(past + count, np.int32),
        }

    nodes = [group_query(["q", "", "", *CACHES], ["cos", "sin", "positions", "bias"], do_rotary=1)]
    partial = {name: table[:, :8].copy() for name, table in TABLES.items()}
    for tables, room in (TABLES, 0), (partial, 16):
        decode(nodes, feed_for, tables, 21, {"bias": {2: "new", 3: "all"}}, room=room)


@pytest.mark.parametrize(
    ("count", "past", "lengths", "extra"),
    [(5, 0, [5, 2], {}), (1, 6, [7, 3], {}), (3, 9, [7, 3], {"counts": int32(3, 2)})],
    ids=["padded prompt", "token", "padded chunk"],
)
def test_each_sample_of_group_query_attention_has_its_own_length(count, past, lengths, extra):
    feed = tokens(2, count) | cache(2, past) | extra
    feed |= {"last": int32(*lengths) - 1, "total": np.array(max(lengths), np.int32)}
    inputs = ["cos", "sin", *([""] * 7 + ["counts"] if extra else [])]
    proto = model([group_query(extra=inputs, do_rotary=1)], feed, ["y", *PRESENTS], TABLES)
    found, expected = load(proto).run(feed), oracle(proto, feed)
    assert [x.shape for x in found] == [x.shape for x in expected]
    # What lies past a sample's length is not specified.
    for sample, length in enumerate(lengths):
        valid = extra["counts"][sample] if extra else length
        used = [np.s_[sample, :valid], *[np.s_[sample, :, :length]] * 2]
        assert_outputs(*([x[i] for x, i in zip(xs, used, strict=True)] for xs in (found, expected)))


def test_group_query_attention_normalises_each_head():
    feed = tokens(1, 3) | cache(1, 2) | {"last": int32(4), "total": np.array(5, np.int32)}
    gammas = {"q": floats(DEPTH), "k": floats(DEPTH, seed=1)}
    constants = TABLES | {f"{name}_gamma": gamma for name, gamma in gammas.items()}
    inputs = ["cos", "sin", *[""] * 5, "q_gamma", "k_gamma"]
    fused = group_query(extra=inputs, do_rotary=1, qk_norm_epsilon=0.5)
    found = load(model([fused], feed, ["y", *PRESENTS], constants)).run(feed)
    for name, gamma in gammas.items():
        x = feed[name].reshape(1, 3, -1, DEPTH)
        feed[name] = (x * gamma / np.sqrt((x * x).mean(3, keepdims=True) + 0.5)).reshape(1, 3, -1)
    plain = model([group_query(extra=TABLES, do_rotary=1)], feed, ["y", *PRESENTS], TABLES)
    assert_outputs(found, oracle(plain, feed))


@pytest.mark.parametrize(
    ("change", "error", "text"),
    [
        ({"last": int32(9)}, lamina.RunError, "out of range for a cache of 5"),
        ({"total": np.array(-1, np.int32)}, lamina.Error, "total_sequence_length is -1"),
        ({"total": np.array(2**31 - 1, np.int32)}, lamina.LimitExceeded, "limit"),
    ],
)
def test_lengths_that_do_not_fit_the_cache_are_errors(change, error, text):
    feed = tokens(1, 1) | cache(1, 4) | {"last": int32(4), "total": np.array(5, np.int32)}
    with pytest.raises(error, match=text):
        load(model([group_query()], feed, ["y", *PRESENTS])).run(feed | change)


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [({"k_quant_type": "PER_TENSOR"}, "quantised"), ({"sliding_window_cache": 1}, "sliding")],
)
def test_other_kinds_of_cache_are_refused(attributes, reason):
    feed = tokens(1, 1) | cache(1, 4) | {"last": int32(4), "total": np.array(5, np.int32)}
    with pytest.raises(lamina.UnsupportedModel, match=reason):
        load(model([group_query(**attributes)], feed)).run(feed)


def padding_mask(kind, batch, queries, keys):
    ends = np.arange(batch, dtype=np.int32) % 2 * -2 + keys
    if kind in ("ends", "ends and starts"):
        return ends if kind == "ends" else np.concatenate([ends, np.ones_like(ends)])
    shape = (batch, keys) if kind == "keys" else (batch, queries, keys)
    return (floats(*shape) > -0.5).astype(np.int32) | (np.arange(keys) == 0)


MASK_AXES = {
    "ends": {0: "batch"},
    "ends and starts": {0: "twice"},
    "keys": {0: "batch", 1: "all"},
    "pairs": {0: "batch", 1: "new", 2: "all"},
}


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("kind", ["ends", "keys", "pairs"])
def test_multi_head_attention_with_a_cache(kind, causal):
    feeds = [
        tokens(batch, count, HEADS)
        | cache(batch, past, HEADS)
        | {"mask": padding_mask(kind, batch, count, past + count)}
        | {"bias": floats(1, HEADS, count, past + count)}
        for batch, count, past in [(2, 4, 1), (2, 1, 5), (3, 2, 6)]
    ]
    inputs = [*"qkv", "projection_bias", "mask", "bias", *CACHES]
    outputs = ["y", *PRESENTS]
    nodes = [
        microsoft("MultiHeadAttention", inputs, outputs, num_heads=HEADS, unidirectional=causal)
    ]
    axes = DECODER_AXES | {"mask": MASK_AXES[kind], "bias": {2: "new", 3: "all"}}
    constants = {"projection_bias": floats(3 * HEADS * DEPTH)}
    session = assert_matches(free_model(nodes, feeds[0], axes, outputs, constants), *feeds)
    assert not session.explain().simplified_for_each_shape


@pytest.mark.parametrize("outputs", [["y"], ["y", "", "", "scores"]])
def test_multi_head_attention_reads_keys_that_are_divided_into_heads(outputs):
    feed = {"q": tokens(2, 3)["q"]} | cache(2, 7, HEADS)
    nodes = [microsoft("MultiHeadAttention", [*feed, "bias"], outputs, num_heads=HEADS, scale=0.2)]
    constants = {"bias": floats(3 * HEADS * DEPTH)}
    assert_matches(model(nodes, feed, [declare(name) for name in outputs if name], constants), feed)


@pytest.mark.parametrize("packed", ["qkv", "kv"])
def test_multi_head_attention_unpacks_its_inputs(packed):
    # ONNX Runtime takes these forms only on a GPU, so it is given the plain one.
    plain = tokens(2, 3, HEADS)
    feed = {name: x for name, x in plain.items() if name not in packed}
    feed["packed"] = np.stack([plain[name].reshape(2, 3, HEADS, DEPTH) for name in packed], 3)
    ours, theirs = (
        model([microsoft("MultiHeadAttention", list(x), ["y"], num_heads=HEADS)], x)
        for x in (feed, plain)
    )
    assert_outputs(load(ours).run(feed), oracle(theirs, plain))


@pytest.mark.parametrize("kind", MASK_AXES)
def test_berts_attention(kind):
    feeds = [
        {"x": floats(batch, count, 10), "mask": padding_mask(kind, batch, count, count)}
        for batch, count in [(2, 5), (1, 9), (3, 4)]
    ]
    attributes = {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 12], "mask_filter_value": -3.0}
    nodes = [microsoft("Attention", ["x", "w", "b", "mask"], ["y"], **attributes)]
    axes = sequence_axes("x") | {"mask": MASK_AXES[kind]}
    constants = {"w": floats(10, 28) / 3, "b": floats(28)}
    session = assert_matches(free_model(nodes, feeds[0], axes, constants=constants), *feeds)
    assert not session.explain().simplified_for_each_shape


@pytest.mark.parametrize("operator", ["Attention", "QAttention"])
def test_gpt2s_attention_keeps_keys_and_values_in_one_cache(operator):
    shapes = [(2, 4, 0), (2, 1, 4), (1, 3, 5)]
    feeds = [{"x": floats(b, n, 12), "past": floats(2, b, 3, past, 4)} for b, n, past in shapes]
    inputs, constants = ["x", "w", "b", "", "past"], {"w": floats(12, 36) / 3, "b": floats(36)}
    if operator == "QAttention":
        inputs = ["x", "w", "b", "x_scale", "w_scale", "", "x_zero", "w_zero", "past"]
        constants |= {"w": (constants["w"] * 40).astype(np.int8), "w_zero": np.zeros(36, np.int8)}
        constants |= {"x_scale": np.float32(0.04), "x_zero": np.uint8(120)}
        constants["w_scale"] = np.linspace(0.01, 0.03, 36, dtype=np.float32)
        for feed in feeds:
            feed["x"] = (feed["x"] * 25 + 120).astype(np.uint8)
    nodes = [microsoft(operator, inputs, ["y", "present"], num_heads=3, unidirectional=1)]
    axes = sequence_axes("x") | {"past": {1: "batch", 3: "past"}}
    session = assert_matches(free_model(nodes, feeds[0], axes, ["y", "present"], constants), *feeds)
    assert not session.explain().simplified_for_each_shape


@pytest.mark.parametrize("has_offset", [False, True])
@pytest.mark.parametrize(
    ("rank", "attributes"),
    [(3, {}), (4, {"interleaved": 1}), (3, {"num_heads": 4, "rotary_embedding_dim": DEPTH})],
)
def test_onnx_runtimes_rotary_embedding(has_offset, rank, attributes):
    feeds = [
        {
            "x": floats(2, count, HEADS * DEPTH) if rank == 3 else floats(2, HEADS, count, DEPTH),
            "positions": np.array([7]) if has_offset else np.arange(2 * count).reshape(2, count),
        }
        for count in (5, 1, 8)
    ]
    nodes = [microsoft("RotaryEmbedding", ["x", "positions", *TABLES], ["y"], **attributes)]
    axes = {"x": {rank - 2: "new"}, "positions": {} if has_offset else {1: "new"}}
    session = assert_matches(free_model(nodes, feeds[0], axes, constants=TABLES), *feeds)
    assert not session.explain().simplified_for_each_shape


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(np.float32).min])
def test_long_masks_that_hide_or_show_whole_chunks_of_keys(hidden):
    feed = {name: floats(2, 2, 230, 8, seed=ord(name)) for name in "qkv"}
    seen = np.tile(np.tri(230, dtype=bool), (2, 1, 1, 1))
    seen[1] &= ~np.tri(230, k=-80, dtype=bool)
    feed["mask"] = np.where(seen, 0, hidden).astype(np.float32)
    proto = model([node("Attention", list(feed), ["y"])], feed, opset=23)
    session = assert_matches(proto, feed)
    # A weight of zero does not hide a value or a key that is not finite.
    for name in "kv":
        spoilt = feed | {name: feed[name].copy()}
        spoilt[name][0, 0, -1] = np.nan
        assert np.isnan(session.run(spoilt)[0][0, 0]).all()


@pytest.mark.parametrize("rule", ["gated_delta", "gated", "delta", "linear"])
@pytest.mark.parametrize("heads", [GROUPS, HEADS])
def test_linear_attention_is_one_layer_for_any_number_of_tokens(rule, heads):
    def feed_of(count, decays):
        feed = tokens(2, count, heads) | {"state": floats(2, heads, DEPTH, DEPTH)}
        feed["k"] /= 8
        if "gated" in rule:
            feed["decay"] = -np.abs(floats(2, count, heads * decays))
        if "delta" in rule:
            feed["rate"] = np.abs(floats(2, count, heads)) / 3
        return feed

    for decays in 1, DEPTH:
        feeds = [feed_of(count, decays) for count in (5, 1)]
        inputs = [x if x in feeds[0] else "" for x in ("q", "k", "v", "state", "decay", "rate")]
        attributes = {"q_num_heads": HEADS, "kv_num_heads": heads, "update_rule": rule}
        nodes = [microsoft("LinearAttention", inputs, ["y", "next"], **attributes)]
        axes = sequence_axes(*"qkv", "decay", "rate")
        session = assert_matches(free_model(nodes, feeds[0], axes, ["y", "next"]), *feeds)
        assert layer_types(session).count("LinearAttention") == 1
