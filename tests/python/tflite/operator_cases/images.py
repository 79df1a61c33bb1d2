import struct
from itertools import cycle, product

from tflite_oracle import XNNPACK, Case

from tools.tflite_builder import Graph, Op, fed, result

from .common import (
    CLAMPS,
    F32,
    HYBRID,
    Q8,
    Q16,
    QU8,
    REAL,
    SAME,
    VALID,
    bias_for,
    case,
    data,
    family,
    like,
    out,
    symmetric,
    weights_for,
)

# Window, strides and dilations, each as (height, width).
WINDOWS = [
    ((1, 1), (1, 1), (1, 1)),
    ((3, 3), (2, 2), (1, 1)),
    ((2, 5), (1, 3), (1, 1)),
    ((3, 2), (1, 1), (2, 3)),
]


def window_options(padding, strides, activation, dilations=None):
    options = {"padding": padding, "stride_h": strides[0], "stride_w": strides[1]}
    if dilations:
        options |= {"dilation_h_factor": dilations[0], "dilation_w_factor": dilations[1]}
    return options | {"fused_activation_function": activation}


def windows():
    """Each window with each padding, taking turns at the activations."""
    activations = cycle((*CLAMPS, CLAMPS[0]))
    for (size, strides, dilations), padding in product(WINDOWS, (SAME, VALID)):
        yield size, window_options(padding, strides, next(activations), dilations)


# LiteRT rounds the multiplier of a 16-bit product to 15 bits, which is up to one more step.
def product_steps(kind):
    return 2 if kind == Q16 else 1


@family
def conv_2d(rng):
    for kind, (size, options), groups in product(REAL, windows(), (1, 2)):
        x = data(rng, kind, (2, 7, 8, 6), -1, 1.5)
        w = weights_for(rng, kind, (10, *size, 6 // groups), axis=0)
        inputs = [x, w, bias_for(rng, x, w, 10)]
        yield case("CONV_2D", inputs, out(kind, -6, 8), options, steps=product_steps(kind))


@family
def depthwise_conv_2d(rng):
    for kind, (size, options), multiplier in product(REAL, windows(), (1, 3)):
        x = data(rng, kind, (2, 7, 8, 5), -1, 1.5)
        w = weights_for(rng, kind, (1, *size, 5 * multiplier), axis=3)
        inputs = [x, w, bias_for(rng, x, w, 5 * multiplier)]
        options = options | {"depth_multiplier": multiplier}
        yield case("DEPTHWISE_CONV_2D", inputs, out(kind), options, steps=product_steps(kind))


@family
def hybrid_convolutions(rng):
    x = data(rng, F32, (2, 7, 8, 6))
    options = window_options(SAME, (2, 1), CLAMPS[1], (1, 1))
    for name, shape, axis in (
        ("CONV_2D", (6, 3, 3, 6), None),
        ("CONV_2D", (6, 3, 3, 6), 0),
        ("DEPTHWISE_CONV_2D", (1, 3, 3, 6), 3),
    ):
        w = symmetric(rng, shape, axis)
        yield case(name, [x, w, bias_for(rng, x, w, 6)], out(F32), options, **HYBRID)


def transposed_extents(extents, size, strides, padding, dilations=(1, 1, 1)):
    """The smallest and the largest output from which a convolution gives `extents`."""
    spans = [
        1 if padding == SAME else (k - 1) * d + 1 for k, d in zip(size, dilations, strict=False)
    ]
    least = [(n - 1) * s + span for n, s, span in zip(extents, strides, spans, strict=True)]
    return least, [n + s - 1 for n, s in zip(least, strides, strict=True)]


@family
def transpose_conv(rng):
    shapes = [((3, 3), (2, 2)), ((2, 4), (3, 2)), ((3, 2), (1, 1))]
    activations = cycle(CLAMPS)
    for kind, (size, strides), padding in product(REAL, shapes, (SAME, VALID)):
        x = data(rng, kind, (2, 3, 4, 5), -1, 1.5)
        w = weights_for(rng, kind, (7, *size, 5), axis=0)
        least, most = transposed_extents((3, 4), size, strides, padding)
        for extents, bias in ((least, []), (most, [bias_for(rng, x, w, 7)])):
            options = window_options(padding, strides, next(activations))
            inputs = [[2, *extents, 7], w, x, *bias]
            yield case("TRANSPOSE_CONV", inputs, out(kind), options, steps=product_steps(kind))


@family
def convolution_2d_transpose_bias(rng):
    for (size, strides), padding in product((((2, 2), (2, 2)), ((4, 3), (2, 1))), (SAME, VALID)):
        x, w = data(rng, F32, (1, 4, 6, 5)), weights_for(rng, F32, (3, *size, 5))
        least, most = transposed_extents((4, 6), size, strides, padding)
        y = result(F32, shape=(1, *(most if padding == SAME else least), 3))
        options = struct.pack("<3i", padding + 1, strides[1], strides[0])
        inputs = [x, w, bias_for(rng, x, w, 3)]
        yield case("Convolution2DTransposeBias", inputs, y, options, kernels=XNNPACK)


@family
def convolutions_3d(rng):
    size, extents = (2, 3, 2), (4, 5, 6)
    shapes = [((1, 2, 3), (1, 1, 1)), ((1, 1, 1), (2, 1, 3))]
    for ((strides, dilations), padding), activation in zip(
        product(shapes, (SAME, VALID)), CLAMPS, strict=True
    ):
        options = window_options(padding, strides[1:], activation, dilations[1:])
        options |= {"stride_d": strides[0], "dilation_d_factor": dilations[0]}
        x = data(rng, F32, (2, *extents, 3))
        w = weights_for(rng, F32, (*size, 3, 4))
        yield case("CONV_3D", [x, w, bias_for(rng, x, w, 4)], out(F32), options)
        w = weights_for(rng, F32, (*size, 4, 3))
        for output in transposed_extents(extents, size, strides, padding, dilations):
            inputs = [[2, *output, 4], w, x, bias_for(rng, x, w, 4)]
            yield case("CONV_3D_TRANSPOSE", inputs, out(F32), options)


@family
def pooling(rng):
    kinds = {"AVERAGE_POOL_2D": REAL, "MAX_POOL_2D": REAL, "L2_POOL_2D": (F32,)}
    activations = cycle(CLAMPS)
    for name, accepted in kinds.items():
        for kind, (size, strides, _), padding in product(accepted, WINDOWS[1:], (SAME, VALID)):
            x = data(rng, kind, (2, 7, 8, 5), -6, 8)
            options = window_options(padding, strides, next(activations))
            options |= {"filter_height": size[0], "filter_width": size[1]}
            yield case(name, [x], like(x), options)


@family
def unpooling(rng):
    for height, width in ((2, 2), (2, 3)):
        x, small = data(rng, F32, (1, 4, 6, 5)), (1, 4 // height, 6 // width, 5)
        maxima, places = result(F32, shape=small), result(F32, shape=small)
        y = result(F32, shape=x.shape)
        options = struct.pack("<10i", VALID + 1, width, height, width, height, *[0] * 5)
        ops = [
            Op("MaxPoolingWithArgmax2D", [x], [maxima, places], options),
            Op("MaxUnpooling2D", [maxima, places], [y], options),
        ]
        yield Case([Graph(ops)], kernels=XNNPACK)


@family
def resizing(rng):
    kinds = {"RESIZE_BILINEAR": (F32, QU8), "RESIZE_NEAREST_NEIGHBOR": REAL}
    modes = ({"align_corners": False}, {"align_corners": True}, {"half_pixel_centers": True})
    for name, accepted in kinds.items():
        for kind, mode, size in product(accepted, modes, ([10, 14], [3, 11], [1, 1], [13, 4])):
            x = data(rng, kind, (2, 5, 7, 3))
            yield case(name, [x, size], like(x), mode)
    # LiteRT's signed kernels hold positions to 10 bits, so these sizes fall on exact ones.
    for kind, mode in product((Q8, Q16), modes):
        x = data(rng, kind, (2, 5, 7, 3))
        size = [9, 25] if mode.get("align_corners") else [10, 28]
        yield case("RESIZE_BILINEAR", [x, size], like(x), mode)
    # Bytes without a scale. These blend to whole numbers, so no rounding is in question.
    x = fed((4 * rng.integers(0, 64, (1, 5, 7, 3))).astype(QU8))
    yield case("RESIZE_BILINEAR", [x, [10, 14]], like(x))
