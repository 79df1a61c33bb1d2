# Written by `make stubs`; do not edit.

from collections.abc import Sequence

from numpy.typing import DTypeLike

from lamina._layer import Enumeration, Layer
from lamina._tensors import DataType, Quantization

class ActivationFunction(Enumeration):
    Relu = "Relu"
    Clamp = "Clamp"
    LeakyRelu = "LeakyRelu"
    Elu = "Elu"
    Linear = "Linear"
    Sigmoid = "Sigmoid"
    HardSigmoid = "HardSigmoid"
    Tanh = "Tanh"
    ScaledTanh = "ScaledTanh"
    Softplus = "Softplus"
    Swish = "Swish"
    HardSwish = "HardSwish"
    Gelu = "Gelu"
    GeluTanh = "GeluTanh"

class BinaryOperation(Enumeration):
    Add = "Add"
    Sub = "Sub"
    Mul = "Mul"
    Div = "Div"
    FloorDiv = "FloorDiv"
    Mod = "Mod"
    FloorMod = "FloorMod"
    Maximum = "Maximum"
    Minimum = "Minimum"
    SquaredDifference = "SquaredDifference"
    Power = "Power"
    Atan2 = "Atan2"
    BitwiseAnd = "BitwiseAnd"
    BitwiseOr = "BitwiseOr"
    BitwiseXor = "BitwiseXor"
    ShiftLeft = "ShiftLeft"
    ShiftRight = "ShiftRight"

class CellActivation(Enumeration):
    Identity = "Identity"
    Relu = "Relu"
    Relu6 = "Relu6"
    Tanh = "Tanh"
    Sigmoid = "Sigmoid"

class CellNumbering(Enumeration):
    RowMajor = "RowMajor"
    ColumnMajor = "ColumnMajor"
    InWindow = "InWindow"

class ComparisonOperation(Enumeration):
    Equal = "Equal"
    NotEqual = "NotEqual"
    Less = "Less"
    LessOrEqual = "LessOrEqual"
    Greater = "Greater"
    GreaterOrEqual = "GreaterOrEqual"

class Extreme(Enumeration):
    Max = "Max"
    Min = "Min"

class GateFunction(Enumeration):
    Sigmoid = "Sigmoid"
    Tanh = "Tanh"
    Relu = "Relu"
    Clamp = "Clamp"
    LeakyRelu = "LeakyRelu"
    Elu = "Elu"
    Linear = "Linear"
    HardSigmoid = "HardSigmoid"
    ScaledTanh = "ScaledTanh"
    Softplus = "Softplus"
    Softsign = "Softsign"
    ThresholdedRelu = "ThresholdedRelu"

class GridCoordinates(Enumeration):
    Edges = "Edges"
    Corners = "Corners"
    Cells = "Cells"

class GridPadding(Enumeration):
    Zeros = "Zeros"
    Border = "Border"
    Reflection = "Reflection"

class InputQuantization(Enumeration):
    Never = "Never"
    ByBlock = "ByBlock"
    ByTensor = "ByTensor"
    ByRow = "ByRow"

class Interpolation(Enumeration):
    Nearest = "Nearest"
    Linear = "Linear"
    Cubic = "Cubic"

class Layout(Enumeration):
    ChannelsLast = "ChannelsLast"
    ChannelsFirst = "ChannelsFirst"

class LogicalOperation(Enumeration):
    And = "And"
    Or = "Or"
    Xor = "Xor"

class NormalizationRegion(Enumeration):
    Across = "Across"
    Within = "Within"

class OverlapPenalty(Enumeration):
    Hard = "Hard"
    Linear = "Linear"
    Gaussian = "Gaussian"

class PadMode(Enumeration):
    Constant = "Constant"
    Reflect = "Reflect"
    Symmetric = "Symmetric"
    Edge = "Edge"
    Wrap = "Wrap"

class Padding(Enumeration):
    Explicit = "Explicit"
    Same = "Same"
    SameLower = "SameLower"

class PoolingFunction(Enumeration):
    Max = "Max"
    Average = "Average"
    L2 = "L2"

class RandomDistribution(Enumeration):
    Bits = "Bits"
    Uniform = "Uniform"
    Normal = "Normal"

class RandomGenerator(Enumeration):
    Philox = "Philox"
    Threefry = "Threefry"

class RecurrentCell(Enumeration):
    Simple = "Simple"
    Gru = "Gru"
    LinearGru = "LinearGru"
    Lstm = "Lstm"
    CoupledLstm = "CoupledLstm"

class ReduceOperation(Enumeration):
    Sum = "Sum"
    Mean = "Mean"
    Max = "Max"
    Min = "Min"
    Prod = "Prod"
    Any = "Any"
    All = "All"

class ResampleCoordinates(Enumeration):
    HalfPixel = "HalfPixel"
    HalfPixelSymmetric = "HalfPixelSymmetric"
    HalfPixelOrFirst = "HalfPixelOrFirst"
    AlignCorners = "AlignCorners"
    Asymmetric = "Asymmetric"
    Centres = "Centres"
    Crop = "Crop"

class ResampleRounding(Enumeration):
    HalfDown = "HalfDown"
    HalfUp = "HalfUp"
    Down = "Down"
    Up = "Up"

class ResizeMethod(Enumeration):
    Nearest = "Nearest"
    Bilinear = "Bilinear"

class RoiMethod(Enumeration):
    Average = "Average"
    WeightedMax = "WeightedMax"
    Max = "Max"

class ScatterFunction(Enumeration):
    Update = "Update"
    Add = "Add"
    Sub = "Sub"
    Mul = "Mul"
    Max = "Max"
    Min = "Min"

class UnaryOperation(Enumeration):
    Abs = "Abs"
    Neg = "Neg"
    Sign = "Sign"
    Square = "Square"
    Sqrt = "Sqrt"
    Rsqrt = "Rsqrt"
    Reciprocal = "Reciprocal"
    Exp = "Exp"
    Log = "Log"
    Erf = "Erf"
    Ceil = "Ceil"
    Round = "Round"
    Sin = "Sin"
    Cos = "Cos"
    Tan = "Tan"
    Asin = "Asin"
    Acos = "Acos"
    Atan = "Atan"
    Sinh = "Sinh"
    Cosh = "Cosh"
    Asinh = "Asinh"
    Acosh = "Acosh"
    Atanh = "Atanh"
    LogicalNot = "LogicalNot"
    BitwiseNot = "BitwiseNot"

class Activation(Layer):
    """Inputs: input.

    Outputs: output."""

    function: ActivationFunction
    a: float
    b: float
    def __init__(
        self,
        function: ActivationFunction | str = ActivationFunction.Relu,
        a: float = 0.0,
        b: float = 0.0,
    ) -> None: ...

class ArgMaxPooling(Layer):
    """Inputs: input.

    Outputs: output."""

    window: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: Padding
    pad_before: tuple[int, ...]
    pad_after: tuple[int, ...]
    round_up: bool
    numbering: CellNumbering
    index_type: DataType
    layout: Layout
    def __init__(
        self,
        window: Sequence[int] = (1, 1),
        strides: Sequence[int] = (1, 1),
        dilations: Sequence[int] = (1, 1),
        padding: Padding | str = Padding.Explicit,
        pad_before: Sequence[int] = (0, 0),
        pad_after: Sequence[int] = (0, 0),
        round_up: bool = False,
        numbering: CellNumbering | str = CellNumbering.RowMajor,
        index_type: DTypeLike = DataType.Int64,
        layout: Layout | str = Layout.ChannelsLast,
    ) -> None: ...

class ArgMinMax(Layer):
    """Inputs: input.

    Outputs: output."""

    function: Extreme
    axis: int
    index_type: DataType
    last_index: bool
    def __init__(
        self,
        function: Extreme | str = Extreme.Max,
        axis: int = -1,
        index_type: DTypeLike = DataType.Int32,
        last_index: bool = False,
    ) -> None: ...

class Attention(Layer):
    """Inputs: query, key, value, mask (optional), lengths (optional).

    Outputs: output."""

    scale: float
    causal: bool
    window: int
    softcap: float
    zeroes_nan: bool
    def __init__(
        self,
        scale: float = 1.0,
        causal: bool = False,
        window: int = 0,
        softcap: float = 0.0,
        zeroes_nan: bool = False,
    ) -> None: ...

class BatchMatMul(Layer):
    """Inputs: a, b.

    Outputs: output."""

    transpose_a: bool
    transpose_b: bool
    adjoint_a: bool
    adjoint_b: bool
    def __init__(
        self,
        transpose_a: bool = False,
        transpose_b: bool = False,
        adjoint_a: bool = False,
        adjoint_b: bool = False,
    ) -> None: ...

class BatchNormalization(Layer):
    """Inputs: input, mean, variance, beta, gamma.

    Outputs: output."""

    epsilon: float
    layout: Layout
    def __init__(
        self, epsilon: float = 0.0001, layout: Layout | str = Layout.ChannelsLast
    ) -> None: ...

class BatchToSpaceNd(Layer):
    """Inputs: input.

    Outputs: output."""

    block: tuple[int, ...]
    crop_before: tuple[int, ...]
    crop_after: tuple[int, ...]
    layout: Layout
    def __init__(
        self,
        block: Sequence[int] = (),
        crop_before: Sequence[int] = (),
        crop_after: Sequence[int] = (),
        layout: Layout | str = Layout.ChannelsLast,
    ) -> None: ...

class Bitcast(Layer):
    """Inputs: input.

    Outputs: output."""

    type: DataType
    quantization: Quantization | None
    def __init__(
        self, type: DTypeLike = DataType.Float32, quantization: Quantization | None = None
    ) -> None: ...

class BroadcastTo(Layer):
    """Inputs: input.

    Outputs: output."""

    shape: tuple[int, ...]
    def __init__(self, shape: Sequence[int] = ()) -> None: ...

class Bucketize(Layer):
    """Inputs: input, boundaries.

    Outputs: output."""
    def __init__(self) -> None: ...

class CacheUpdate(Layer):
    """Inputs: cache, update, starts, span (optional).

    Outputs: output."""

    axis: int
    batch_axis: int
    def __init__(self, axis: int = -2, batch_axis: int = 0) -> None: ...

class Cast(Layer):
    """Inputs: input.

    Outputs: output."""

    type: DataType
    def __init__(self, type: DTypeLike = DataType.Float32) -> None: ...

class ChannelShuffle(Layer):
    """Inputs: input.

    Outputs: output."""

    groups: int
    axis: int
    def __init__(self, groups: int = 1, axis: int = -1) -> None: ...

class Col2Im(Layer):
    """Inputs: input.

    Outputs: output."""

    image: tuple[int, ...]
    window: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pad_before: tuple[int, ...]
    pad_after: tuple[int, ...]
    def __init__(
        self,
        image: Sequence[int] = (1, 1),
        window: Sequence[int] = (1, 1),
        strides: Sequence[int] = (1, 1),
        dilations: Sequence[int] = (1, 1),
        pad_before: Sequence[int] = (0, 0),
        pad_after: Sequence[int] = (0, 0),
    ) -> None: ...

class Comparison(Layer):
    """Inputs: a, b.

    Outputs: output."""

    operation: ComparisonOperation
    def __init__(
        self, operation: ComparisonOperation | str = ComparisonOperation.Equal
    ) -> None: ...

class ComplexAbs(Layer):
    """Inputs: input.

    Outputs: output."""
    def __init__(self) -> None: ...

class CompressedConvolution2d(Layer):
    """Inputs: input, weights, bias (optional), scales (optional), zero_points (optional).

    Outputs: output."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: Padding
    pad_before: tuple[int, ...]
    pad_after: tuple[int, ...]
    groups: int
    layout: Layout
    by_sample: bool
    def __init__(
        self,
        strides: Sequence[int] = (1, 1),
        dilations: Sequence[int] = (1, 1),
        padding: Padding | str = Padding.Explicit,
        pad_before: Sequence[int] = (0, 0),
        pad_after: Sequence[int] = (0, 0),
        groups: int = 1,
        layout: Layout | str = Layout.ChannelsLast,
        by_sample: bool = False,
    ) -> None: ...

class CompressedFullyConnected(Layer):
    """Inputs: input, weights, bias (optional), scales (optional), zero_points (optional).

    Outputs: output."""

    inputs_major: bool
    block: int
    zero_point: int
    input_quantization: InputQuantization
    def __init__(
        self,
        inputs_major: bool = False,
        block: int = 0,
        zero_point: int = 0,
        input_quantization: InputQuantization | str = InputQuantization.Never,
    ) -> None: ...

class CompressedLstm(Layer):
    """Inputs: input, output_state, cell_state, bias, input_weights, input_scales, input_zero_points, recurrent_weights, recurrent_scales, recurrent_zero_points.

    Outputs: output, output_state, cell_state."""

    reverse: bool
    def __init__(self, reverse: bool = False) -> None: ...

class Concat(Layer):
    """Inputs: inputs....

    Outputs: output."""

    axis: int
    def __init__(self, axis: int = 0) -> None: ...

class Constant(Layer):
    """Inputs: input.

    Outputs: output."""
    def __init__(self) -> None: ...

class ConvertFp16ToFp32(Layer):
    """Inputs: input.

    Outputs: output."""
    def __init__(self) -> None: ...

class ConvertFp32ToFp16(Layer):
    """Inputs: input.

    Outputs: output."""
    def __init__(self) -> None: ...

class Convolution2d(Layer):
    """Inputs: input, weights, bias (optional).

    Outputs: output."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: Padding
    pad_before: tuple[int, ...]
    pad_after: tuple[int, ...]
    groups: int
    layout: Layout
    def __init__(
        self,
        strides: Sequence[int] = (1, 1),
        dilations: Sequence[int] = (1, 1),
        padding: Padding | str = Padding.Explicit,
        pad_before: Sequence[int] = (0, 0),
        pad_after: Sequence[int] = (0, 0),
        groups: int = 1,
        layout: Layout | str = Layout.ChannelsLast,
    ) -> None: ...

class Convolution3d(Layer):
    """Inputs: input, weights, bias (optional).

    Outputs: output."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: Padding
    pad_before: tuple[int, ...]
    pad_after: tuple[int, ...]
    groups: int
    layout: Layout
    def __init__(
        self,
        strides: Sequence[int] = (1, 1, 1),
        dilations: Sequence[int] = (1, 1, 1),
        padding: Padding | str = Padding.Explicit,
        pad_before: Sequence[int] = (0, 0, 0),
        pad_after: Sequence[int] = (0, 0, 0),
        groups: int = 1,
        layout: Layout | str = Layout.ChannelsLast,
    ) -> None: ...

class CumProd(Layer):
    """Inputs: input.

    Outputs: output."""

    axis: int
    exclusive: bool
    reverse: bool
    def __init__(self, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> None: ...

class CumSum(Layer):
    """Inputs: input.

    Outputs: output."""

    axis: int
    exclusive: bool
    reverse: bool
    def __init__(self, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> None: ...

class Debug(Layer):
    """Inputs: input.

    Outputs: output."""

    label: str
    def __init__(self, label: str = "") -> None: ...

class Decompress(Layer):
    """Inputs: codes, scales (optional), zero_points (optional).

    Outputs: output."""

    axis: int
    block: int
    zero_point: int
    def __init__(self, axis: int = -1, block: int = 0, zero_point: int = 0) -> None: ...

class Deferred(Layer):
    """Inputs: inputs....

    Outputs: outputs...."""

    name: str
    value_inputs: tuple[int, ...]
    def __init__(self, name: str = "", value_inputs: Sequence[int] = ()) -> None: ...

class DepthToSpace(Layer):
    """Inputs: input.

    Outputs: output."""

    block: int
    layout: Layout
    def __init__(self, block: int = 2, layout: Layout | str = Layout.ChannelsLast) -> None: ...

class DepthwiseConvolution2d(Layer):
    """Inputs: input, weights, bias (optional).

    Outputs: output."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: Padding
    pad_before: tuple[int, ...]
    pad_after: tuple[int, ...]
    layout: Layout
    def __init__(
        self,
        strides: Sequence[int] = (1, 1),
        dilations: Sequence[int] = (1, 1),
        padding: Padding | str = Padding.Explicit,
        pad_before: Sequence[int] = (0, 0),
        pad_after: Sequence[int] = (0, 0),
        layout: Layout | str = Layout.ChannelsLast,
    ) -> None: ...

class Dequantize(Layer):
    """Inputs: input.

    Outputs: output."""

    type: DataType
    def __init__(self, type: DTypeLike = DataType.Float32) -> None: ...

class DetectionPostProcess(Layer):
    """Inputs: encodings, scores, anchors.

    Outputs: boxes, classes, scores, count."""

    max_detections: int
    max_classes_per_detection: int
    detections_per_class: int
    score_threshold: float
    iou_threshold: float
    classes: int
    regular_nms: bool
    scale_y: float
    scale_x: float
    scale_h: float
    scale_w: float
    def __init__(
        self,
        max_detections: int = 10,
        max_classes_per_detection: int = 1,
        detections_per_class: int = 100,
        score_threshold: float = 0.0,
        iou_threshold: float = 0.5,
        classes: int = 1,
        regular_nms: bool = False,
        scale_y: float = 10.0,
        scale_x: float = 10.0,
        scale_h: float = 5.0,
        scale_w: float = 5.0,
    ) -> None: ...

class Determinant(Layer):
    """Inputs: input.

    Outputs: output."""
    def __init__(self) -> None: ...

class DynamicQuantize(Layer):
    """Inputs: input.

    Outputs: output, scale, zero_point."""
    def __init__(self) -> None: ...

class ElementwiseBinary(Layer):
    """Inputs: a, b.

    Outputs: output."""

    operation: BinaryOperation
    def __init__(self, operation: BinaryOperation | str = BinaryOperation.Add) -> None: ...

class ElementwiseUnary(Layer):
    """Inputs: input.

    Outputs: output."""

    operation: UnaryOperation
    def __init__(self, operation: UnaryOperation | str = UnaryOperation.Abs) -> None: ...

class FakeQuantization(Layer):
    """Inputs: input.

    Outputs: output."""

    min: float
    max: float
    bits: int
    narrow_range: bool
    def __init__(
        self, min: float = -6.0, max: float = 6.0, bits: int = 8, narrow_range: bool = False
    ) -> None: ...

class Fill(Layer):
    """Inputs: value.

    Outputs: output."""

    shape: tuple[int, ...]
    def __init__(self, shape: Sequence[int] = ()) -> None: ...

class Floor(Layer):
    """Inputs: input.

    Outputs: output."""
    def __init__(self) -> None: ...

class FourierTransform(Layer):
    """Inputs: input, window (optional).

    Outputs: output."""

    length: int
    inverse: bool
    one_sided: bool
    frame_step: int
    def __init__(
        self, length: int = 1, inverse: bool = False, one_sided: bool = False, frame_step: int = 0
    ) -> None: ...

class FullyConnected(Layer):
    """Inputs: input, weights, bias (optional).

    Outputs: output."""

    inputs_major: bool
    def __init__(self, inputs_major: bool = False) -> None: ...

class Fused(Layer):
    """Inputs: inputs....

    Outputs: outputs...."""

    kernel: str
    def __init__(self, kernel: str = "") -> None: ...

class Gather(Layer):
    """Inputs: data, indices.

    Outputs: output."""

    axis: int
    batch_dims: int
    def __init__(self, axis: int = 0, batch_dims: int = 0) -> None: ...

class GatherElements(Layer):
    """Inputs: data, indices.

    Outputs: output."""

    axis: int
    def __init__(self, axis: int = 0) -> None: ...

class GatherNd(Layer):
    """Inputs: data, indices.

    Outputs: output."""

    batch_dims: int
    def __init__(self, batch_dims: int = 0) -> None: ...

class GridSample(Layer):
    """Inputs: input, grid, factors (optional).

    Outputs: output."""

    method: Interpolation
    coordinates: GridCoordinates
    padding: GridPadding
    layout: Layout
    def __init__(
        self,
        method: Interpolation | str = Interpolation.Linear,
        coordinates: GridCoordinates | str = GridCoordinates.Edges,
        padding: GridPadding | str = GridPadding.Zeros,
        layout: Layout | str = Layout.ChannelsLast,
    ) -> None: ...

class Input(Layer):
    """Inputs: input.

    Outputs: output."""
    def __init__(self) -> None: ...

class InstanceNormalization(Layer):
    """Inputs: input, gamma (optional), beta (optional).

    Outputs: output."""

    epsilon: float
    layout: Layout
    def __init__(
        self, epsilon: float = 1e-12, layout: Layout | str = Layout.ChannelsLast
    ) -> None: ...

class L2Normalization(Layer):
    """Inputs: input.

    Outputs: output."""

    epsilon: float
    axis: int
    def __init__(self, epsilon: float = 1e-12, axis: int = -1) -> None: ...

class LayerNormalization(Layer):
    """Inputs: input, gamma (optional), beta (optional).

    Outputs: output."""

    epsilon: float
    axis: int
    def __init__(self, epsilon: float = 1e-05, axis: int = -1) -> None: ...

class LinearAttention(Layer):
    """Inputs: query, key, value, state, decay (optional), rate (optional).

    Outputs: output, state, states."""

    scale: float
    keeps_states: bool
    def __init__(self, scale: float = 1.0, keeps_states: bool = False) -> None: ...

class LogSoftmax(Layer):
    """Inputs: input.

    Outputs: output."""

    beta: float
    axis: int
    def __init__(self, beta: float = 1.0, axis: int = -1) -> None: ...

class LogicalBinary(Layer):
    """Inputs: a, b.

    Outputs: output."""

    operation: LogicalOperation
    def __init__(self, operation: LogicalOperation | str = LogicalOperation.And) -> None: ...

class Lstm(Layer):
    """Inputs: input, output_state, cell_state, input_gate_weights (optional), forget_gate_weights, cell_gate_weights, output_gate_weights, input_gate_recurrent_weights (optional), forget_gate_recurrent_weights, cell_gate_recurrent_weights, output_gate_recurrent_weights, input_gate_bias (optional), forget_gate_bias, cell_gate_bias, output_gate_bias, input_gate_norm_weights (optional), forget_gate_norm_weights (optional), cell_gate_norm_weights (optional), output_gate_norm_weights (optional), input_gate_peephole (optional), forget_gate_peephole (optional), output_gate_peephole (optional), projection_weights (optional), projection_bias (optional).

    Outputs: output_state, cell_state."""

    activation: CellActivation
    cell_clip: float
    projection_clip: float
    def __init__(
        self,
        activation: CellActivation | str = CellActivation.Tanh,
        cell_clip: float = 0.0,
        projection_clip: float = 0.0,
    ) -> None: ...

class Map(Layer):
    """Inputs: input.

    Outputs: none."""
    def __init__(self) -> None: ...

class MatMulInteger(Layer):
    """Inputs: a, b, a_zero (optional), b_zero (optional).

    Outputs: output."""
    def __init__(self) -> None: ...

class MaxUnpooling(Layer):
    """Inputs: values, indices.

    Outputs: output."""

    shape: tuple[int, ...]
    def __init__(self, shape: Sequence[int] = ()) -> None: ...

class MemCopy(Layer):
    """Inputs: input.

    Outputs: output."""
    def __init__(self) -> None: ...

class MemImport(Layer):
    """Inputs: input.

    Outputs: output."""
    def __init__(self) -> None: ...

class Merge(Layer):
    """Inputs: inputs....

    Outputs: output."""
    def __init__(self) -> None: ...

class NonMaxSuppression(Layer):
    """Inputs: boxes, scores.

    Outputs: selected, count."""

    max_per_class: int
    iou_threshold: float
    score_threshold: float
    def __init__(
        self, max_per_class: int = 0, iou_threshold: float = 0.5, score_threshold: float = 0.0
    ) -> None: ...

class NonZero(Layer):
    """Inputs: input.

    Outputs: coordinates, count."""
    def __init__(self) -> None: ...

class Normalization(Layer):
    """Inputs: input.

    Outputs: output."""

    region: NormalizationRegion
    size: int
    alpha: float
    beta: float
    k: float
    layout: Layout
    def __init__(
        self,
        region: NormalizationRegion | str = NormalizationRegion.Across,
        size: int = 1,
        alpha: float = 1.0,
        beta: float = 0.5,
        k: float = 1.0,
        layout: Layout | str = Layout.ChannelsLast,
    ) -> None: ...

class OneHot(Layer):
    """Inputs: indices, on, off.

    Outputs: output."""

    depth: int
    axis: int
    def __init__(self, depth: int = 1, axis: int = -1) -> None: ...

class Output(Layer):
    """Inputs: input.

    Outputs: output."""
    def __init__(self) -> None: ...

class Pad(Layer):
    """Inputs: input, value (optional).

    Outputs: output."""

    before: tuple[int, ...]
    after: tuple[int, ...]
    mode: PadMode
    def __init__(
        self,
        before: Sequence[int] = (),
        after: Sequence[int] = (),
        mode: PadMode | str = PadMode.Constant,
    ) -> None: ...

class Permute(Layer):
    """Inputs: input.

    Outputs: output."""

    mapping: tuple[int, ...]
    def __init__(self, mapping: Sequence[int] = ()) -> None: ...

class Pooling2d(Layer):
    """Inputs: input.

    Outputs: output."""

    function: PoolingFunction
    window: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: Padding
    pad_before: tuple[int, ...]
    pad_after: tuple[int, ...]
    round_up: bool
    count_padding: bool
    layout: Layout
    def __init__(
        self,
        function: PoolingFunction | str = PoolingFunction.Max,
        window: Sequence[int] = (1, 1),
        strides: Sequence[int] = (1, 1),
        dilations: Sequence[int] = (1, 1),
        padding: Padding | str = Padding.Explicit,
        pad_before: Sequence[int] = (0, 0),
        pad_after: Sequence[int] = (0, 0),
        round_up: bool = False,
        count_padding: bool = False,
        layout: Layout | str = Layout.ChannelsLast,
    ) -> None: ...

class Pooling3d(Layer):
    """Inputs: input.

    Outputs: output."""

    function: PoolingFunction
    window: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: Padding
    pad_before: tuple[int, ...]
    pad_after: tuple[int, ...]
    round_up: bool
    count_padding: bool
    layout: Layout
    def __init__(
        self,
        function: PoolingFunction | str = PoolingFunction.Max,
        window: Sequence[int] = (1, 1, 1),
        strides: Sequence[int] = (1, 1, 1),
        dilations: Sequence[int] = (1, 1, 1),
        padding: Padding | str = Padding.Explicit,
        pad_before: Sequence[int] = (0, 0, 0),
        pad_after: Sequence[int] = (0, 0, 0),
        round_up: bool = False,
        count_padding: bool = False,
        layout: Layout | str = Layout.ChannelsLast,
    ) -> None: ...

class PreCompiled(Layer):
    """Inputs: inputs....

    Outputs: outputs...."""

    kernel: str
    def __init__(self, kernel: str = "") -> None: ...

class Prelu(Layer):
    """Inputs: input, slope.

    Outputs: output."""
    def __init__(self) -> None: ...

class QLstm(Layer):
    """Inputs: input, output_state, cell_state, input_gate_weights (optional), forget_gate_weights, cell_gate_weights, output_gate_weights, input_gate_recurrent_weights (optional), forget_gate_recurrent_weights, cell_gate_recurrent_weights, output_gate_recurrent_weights, input_gate_bias (optional), forget_gate_bias, cell_gate_bias, output_gate_bias, input_gate_norm_weights (optional), forget_gate_norm_weights (optional), cell_gate_norm_weights (optional), output_gate_norm_weights (optional), input_gate_peephole (optional), forget_gate_peephole (optional), output_gate_peephole (optional), projection_weights (optional), projection_bias (optional).

    Outputs: output_state, cell_state."""

    cell_clip: float
    projection_clip: float
    input_gate_scale: float
    forget_gate_scale: float
    cell_gate_scale: float
    output_gate_scale: float
    hidden: Quantization | None
    def __init__(
        self,
        cell_clip: float = 0.0,
        projection_clip: float = 0.0,
        input_gate_scale: float = 0.0,
        forget_gate_scale: float = 0.0,
        cell_gate_scale: float = 0.0,
        output_gate_scale: float = 0.0,
        hidden: Quantization | None = None,
    ) -> None: ...

class Quantize(Layer):
    """Inputs: input.

    Outputs: output."""

    type: DataType
    quantization: Quantization | None
    def __init__(
        self, type: DTypeLike = DataType.Int8, quantization: Quantization | None = None
    ) -> None: ...

class QuantizedLstm(Layer):
    """Inputs: input, output_state, cell_state, input_gate_weights (optional), forget_gate_weights, cell_gate_weights, output_gate_weights, input_gate_recurrent_weights (optional), forget_gate_recurrent_weights, cell_gate_recurrent_weights, output_gate_recurrent_weights, input_gate_bias (optional), forget_gate_bias, cell_gate_bias, output_gate_bias, input_gate_norm_weights (optional), forget_gate_norm_weights (optional), cell_gate_norm_weights (optional), output_gate_norm_weights (optional), input_gate_peephole (optional), forget_gate_peephole (optional), output_gate_peephole (optional), projection_weights (optional), projection_bias (optional).

    Outputs: output_state, cell_state."""
    def __init__(self) -> None: ...

class RandomNumbers(Layer):
    """Inputs: key, position, stream.

    Outputs: output."""

    distribution: RandomDistribution
    shape: tuple[int, ...]
    type: DataType
    generator: RandomGenerator
    def __init__(
        self,
        distribution: RandomDistribution | str = RandomDistribution.Uniform,
        shape: Sequence[int] = (),
        type: DTypeLike = DataType.Float32,
        generator: RandomGenerator | str = RandomGenerator.Philox,
    ) -> None: ...

class Range(Layer):
    """Inputs: start, step.

    Outputs: output."""

    count: int
    def __init__(self, count: int = 0) -> None: ...

class Rank(Layer):
    """Inputs: input.

    Outputs: output."""
    def __init__(self) -> None: ...

class Recurrent(Layer):
    """Inputs: input, output_state, weights, recurrent_weights, bias (optional), recurrent_bias (optional), lengths (optional), cell_state (optional), peepholes (optional), scales (optional), zero_points (optional), recurrent_scales (optional), recurrent_zero_points (optional).

    Outputs: output, states...."""

    cell: RecurrentCell
    time_major: bool
    reverse: bool
    clip: float
    gate: GateFunction
    gate_a: float
    gate_b: float
    candidate: GateFunction
    candidate_a: float
    candidate_b: float
    output: GateFunction
    output_a: float
    output_b: float
    def __init__(
        self,
        cell: RecurrentCell | str = RecurrentCell.Simple,
        time_major: bool = True,
        reverse: bool = False,
        clip: float = 0.0,
        gate: GateFunction | str = GateFunction.Sigmoid,
        gate_a: float = 0.0,
        gate_b: float = 0.0,
        candidate: GateFunction | str = GateFunction.Tanh,
        candidate_a: float = 0.0,
        candidate_b: float = 0.0,
        output: GateFunction | str = GateFunction.Tanh,
        output_a: float = 0.0,
        output_b: float = 0.0,
    ) -> None: ...

class Reduce(Layer):
    """Inputs: input.

    Outputs: output."""

    operation: ReduceOperation
    axes: tuple[int, ...]
    keep_dims: bool
    def __init__(
        self,
        operation: ReduceOperation | str = ReduceOperation.Sum,
        axes: Sequence[int] = (),
        keep_dims: bool = False,
    ) -> None: ...

class RegionSuppression(Layer):
    """Inputs: boxes, scores, images.

    Outputs: indices, scores, count."""

    penalty: OverlapPenalty
    max_per_image: int
    iou_threshold: float
    sigma: float
    score_threshold: float
    least_score: float
    def __init__(
        self,
        penalty: OverlapPenalty | str = OverlapPenalty.Hard,
        max_per_image: int = 100,
        iou_threshold: float = 0.5,
        sigma: float = 0.5,
        score_threshold: float = 0.0,
        least_score: float = 0.001,
    ) -> None: ...

class Resample(Layer):
    """Inputs: input.

    Outputs: output."""

    axis: int
    size: int
    scale: float
    method: Interpolation
    coordinates: ResampleCoordinates
    rounding: ResampleRounding
    cubic_coefficient: float
    antialias: bool
    exclude_outside: bool
    crop_start: float
    crop_end: float
    outside_value: float
    def __init__(
        self,
        axis: int = -1,
        size: int = -1,
        scale: float = 1.0,
        method: Interpolation | str = Interpolation.Nearest,
        coordinates: ResampleCoordinates | str = ResampleCoordinates.HalfPixel,
        rounding: ResampleRounding | str = ResampleRounding.HalfDown,
        cubic_coefficient: float = -0.75,
        antialias: bool = False,
        exclude_outside: bool = False,
        crop_start: float = 0.0,
        crop_end: float = 1.0,
        outside_value: float = 0.0,
    ) -> None: ...

class Reshape(Layer):
    """Inputs: input.

    Outputs: output."""

    shape: tuple[int, ...]
    def __init__(self, shape: Sequence[int] = ()) -> None: ...

class Resize(Layer):
    """Inputs: input.

    Outputs: output."""

    size: tuple[int, ...]
    method: ResizeMethod
    align_corners: bool
    half_pixel_centers: bool
    layout: Layout
    def __init__(
        self,
        size: Sequence[int] = (1, 1),
        method: ResizeMethod | str = ResizeMethod.Nearest,
        align_corners: bool = False,
        half_pixel_centers: bool = False,
        layout: Layout | str = Layout.ChannelsLast,
    ) -> None: ...

class ReverseSequences(Layer):
    """Inputs: data, lengths.

    Outputs: output."""

    time_axis: int
    batch_axis: int
    def __init__(self, time_axis: int = 0, batch_axis: int = 1) -> None: ...

class ReverseV2(Layer):
    """Inputs: input.

    Outputs: output."""

    axes: tuple[int, ...]
    def __init__(self, axes: Sequence[int] = ()) -> None: ...

class RmsNormalization(Layer):
    """Inputs: input, gamma (optional).

    Outputs: output."""

    epsilon: float
    axis: int
    def __init__(self, epsilon: float = 1e-05, axis: int = -1) -> None: ...

class RoiPooling(Layer):
    """Inputs: input, boxes, batch_indices.

    Outputs: output."""

    size: tuple[int, ...]
    method: RoiMethod
    spatial_scale: float
    samples: tuple[int, ...]
    half_pixel: bool
    layout: Layout
    def __init__(
        self,
        size: Sequence[int] = (1, 1),
        method: RoiMethod | str = RoiMethod.Average,
        spatial_scale: float = 1.0,
        samples: Sequence[int] = (0, 0),
        half_pixel: bool = True,
        layout: Layout | str = Layout.ChannelsLast,
    ) -> None: ...

class RotaryEmbedding(Layer):
    """Inputs: input, cos, sin, positions (optional).

    Outputs: output."""

    depth: int
    interleaved: bool
    def __init__(self, depth: int = 0, interleaved: bool = False) -> None: ...

class ScatterElements(Layer):
    """Inputs: data, indices, updates.

    Outputs: output."""

    axis: int
    function: ScatterFunction
    def __init__(
        self, axis: int = 0, function: ScatterFunction | str = ScatterFunction.Update
    ) -> None: ...

class ScatterNd(Layer):
    """Inputs: data, indices, updates.

    Outputs: output."""

    function: ScatterFunction
    def __init__(self, function: ScatterFunction | str = ScatterFunction.Update) -> None: ...

class SegmentReduce(Layer):
    """Inputs: initial, ids, members.

    Outputs: output."""

    segments: int
    function: ScatterFunction
    def __init__(
        self, segments: int = 0, function: ScatterFunction | str = ScatterFunction.Add
    ) -> None: ...

class Select(Layer):
    """Inputs: condition, if_true, if_false.

    Outputs: output."""
    def __init__(self) -> None: ...

class ShapeOf(Layer):
    """Inputs: input.

    Outputs: output."""

    type: DataType
    def __init__(self, type: DTypeLike = DataType.Int32) -> None: ...

class Slice(Layer):
    """Inputs: input.

    Outputs: output."""

    begin: tuple[int, ...]
    size: tuple[int, ...]
    def __init__(self, begin: Sequence[int] = (), size: Sequence[int] = ()) -> None: ...

class SoftNonMaxSuppression(Layer):
    """Inputs: boxes, scores.

    Outputs: indices, scores, count."""

    max_boxes: int
    iou_threshold: float
    score_threshold: float
    sigma: float
    def __init__(
        self,
        max_boxes: int = 0,
        iou_threshold: float = 0.5,
        score_threshold: float = 0.0,
        sigma: float = 0.0,
    ) -> None: ...

class Softmax(Layer):
    """Inputs: input.

    Outputs: output."""

    beta: float
    axis: int
    def __init__(self, beta: float = 1.0, axis: int = -1) -> None: ...

class SpaceToBatchNd(Layer):
    """Inputs: input.

    Outputs: output."""

    block: tuple[int, ...]
    pad_before: tuple[int, ...]
    pad_after: tuple[int, ...]
    layout: Layout
    def __init__(
        self,
        block: Sequence[int] = (),
        pad_before: Sequence[int] = (),
        pad_after: Sequence[int] = (),
        layout: Layout | str = Layout.ChannelsLast,
    ) -> None: ...

class SpaceToDepth(Layer):
    """Inputs: input.

    Outputs: output."""

    block: int
    layout: Layout
    def __init__(self, block: int = 2, layout: Layout | str = Layout.ChannelsLast) -> None: ...

class Splitter(Layer):
    """Inputs: input.

    Outputs: outputs...."""

    axis: int
    sizes: tuple[int, ...]
    def __init__(self, axis: int = 0, sizes: Sequence[int] = ()) -> None: ...

class Stack(Layer):
    """Inputs: inputs....

    Outputs: output."""

    axis: int
    def __init__(self, axis: int = 0) -> None: ...

class StridedSlice(Layer):
    """Inputs: input.

    Outputs: output."""

    begin: tuple[int, ...]
    end: tuple[int, ...]
    strides: tuple[int, ...]
    begin_mask: int
    end_mask: int
    shrink_axis_mask: int
    ellipsis_mask: int
    new_axis_mask: int
    def __init__(
        self,
        begin: Sequence[int] = (),
        end: Sequence[int] = (),
        strides: Sequence[int] = (),
        begin_mask: int = 0,
        end_mask: int = 0,
        shrink_axis_mask: int = 0,
        ellipsis_mask: int = 0,
        new_axis_mask: int = 0,
    ) -> None: ...

class Svdf(Layer):
    """Inputs: responses, history, weights, bias (optional).

    Outputs: output, history."""

    rank: int
    def __init__(self, rank: int = 1) -> None: ...

class Switch(Layer):
    """Inputs: input, condition.

    Outputs: if_false, if_true."""
    def __init__(self) -> None: ...

class Tile(Layer):
    """Inputs: input.

    Outputs: output."""

    multiples: tuple[int, ...]
    def __init__(self, multiples: Sequence[int] = ()) -> None: ...

class TopK(Layer):
    """Inputs: input.

    Outputs: values, indices."""

    k: int
    axis: int
    function: Extreme
    index_type: DataType
    def __init__(
        self,
        k: int = 1,
        axis: int = -1,
        function: Extreme | str = Extreme.Max,
        index_type: DTypeLike = DataType.Int32,
    ) -> None: ...

class Transpose(Layer):
    """Inputs: input.

    Outputs: output."""

    permutation: tuple[int, ...]
    def __init__(self, permutation: Sequence[int] = ()) -> None: ...

class TransposeConvolution2d(Layer):
    """Inputs: input, weights, bias (optional).

    Outputs: output."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pad_before: tuple[int, ...]
    pad_after: tuple[int, ...]
    groups: int
    layout: Layout
    def __init__(
        self,
        strides: Sequence[int] = (1, 1),
        dilations: Sequence[int] = (1, 1),
        pad_before: Sequence[int] = (0, 0),
        pad_after: Sequence[int] = (0, 0),
        groups: int = 1,
        layout: Layout | str = Layout.ChannelsLast,
    ) -> None: ...

class TransposeConvolution3d(Layer):
    """Inputs: input, weights, bias (optional).

    Outputs: output."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pad_before: tuple[int, ...]
    pad_after: tuple[int, ...]
    groups: int
    layout: Layout
    def __init__(
        self,
        strides: Sequence[int] = (1, 1, 1),
        dilations: Sequence[int] = (1, 1, 1),
        pad_before: Sequence[int] = (0, 0, 0),
        pad_after: Sequence[int] = (0, 0, 0),
        groups: int = 1,
        layout: Layout | str = Layout.ChannelsLast,
    ) -> None: ...

class Triangle(Layer):
    """Inputs: data, diagonal (optional).

    Outputs: output."""

    upper: bool
    def __init__(self, upper: bool = True) -> None: ...

class UnidirectionalSequenceLstm(Layer):
    """Inputs: input, output_state, cell_state, input_gate_weights (optional), forget_gate_weights, cell_gate_weights, output_gate_weights, input_gate_recurrent_weights (optional), forget_gate_recurrent_weights, cell_gate_recurrent_weights, output_gate_recurrent_weights, input_gate_bias (optional), forget_gate_bias, cell_gate_bias, output_gate_bias, input_gate_norm_weights (optional), forget_gate_norm_weights (optional), cell_gate_norm_weights (optional), output_gate_norm_weights (optional), input_gate_peephole (optional), forget_gate_peephole (optional), output_gate_peephole (optional), projection_weights (optional), projection_bias (optional).

    Outputs: output, output_state, cell_state."""

    activation: CellActivation
    cell_clip: float
    projection_clip: float
    time_major: bool
    reverse: bool
    input_gate_scale: float
    forget_gate_scale: float
    cell_gate_scale: float
    output_gate_scale: float
    hidden: Quantization | None
    def __init__(
        self,
        activation: CellActivation | str = CellActivation.Tanh,
        cell_clip: float = 0.0,
        projection_clip: float = 0.0,
        time_major: bool = False,
        reverse: bool = False,
        input_gate_scale: float = 0.0,
        forget_gate_scale: float = 0.0,
        cell_gate_scale: float = 0.0,
        output_gate_scale: float = 0.0,
        hidden: Quantization | None = None,
    ) -> None: ...

class Unique(Layer):
    """Inputs: input.

    Outputs: rows, firsts, inverse, occurrences, count."""

    sorted: bool
    index_type: DataType
    def __init__(self, sorted: bool = True, index_type: DTypeLike = DataType.Int64) -> None: ...

class Unmap(Layer):
    """Inputs: input.

    Outputs: none."""
    def __init__(self) -> None: ...

class UpdateSlice(Layer):
    """Inputs: data, update, starts.

    Outputs: output."""
    def __init__(self) -> None: ...
