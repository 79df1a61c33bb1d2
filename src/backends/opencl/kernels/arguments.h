// The kernels' arguments. This file is both C++ and OpenCL C, and every field takes four bytes, so
// that the host and the device agree on the layout.

#ifndef LAMINA_OPENCL_ARGUMENTS_H
#define LAMINA_OPENCL_ARGUMENTS_H

#ifdef __cplusplus
namespace lamina::opencl {
#endif

enum {
  /// The width of a work-item's tile. With 4 pixels, a tile takes 32 registers, and 128
  /// multiply-adds for 8 vector loads.
  kTileChannels = 8,
  /// The cells of depth that a work-group holds in local memory at a time. For 128 by 128 results
  /// they take 16 KB, half of what the full profile promises.
  kStagedCells = 16,
  /// In attention, a team of 16 work-items takes 4 queries.
  kAttentionQueries = 4,
  kAttentionTeam = 16,
  kLargestHead = 256,
  /// The values of a row that `ByBlock` gives one scale.
  kRoundedBlock = 32,
  /// Two for each axis of a shape.
  kMostLoops = 16,
  kSmallestGroup = 32,
  kLargestGroup = 256
};

/// How numbers are stored. A byte stands for `(byte ^ flip) - zero` steps, so that int8 and uint8
/// share their kernels. Results are clamped to `low` and `high`, which count steps too.
struct Format {
  int flip;
  int zero;
  float low;
  float high;
};

/// Nested loops over up to three tensors, innermost first. The output is tensor 0.
struct Loops {
  int depth;
  int origin[3];
  int count[kMostLoops];
  int strides[kMostLoops][3];
};

/// As `WindowAxis`.
struct Axis {
  int input;
  int output;
  int size;
  int stride;
  int dilation;
  int pad_before;
  int pad_after;
};

/// Of `activation` and `operation`, one is -1. Floor has neither.
struct UnaryArguments {
  int activation;
  int operation;
  float a;
  float b;
};

/// What becomes of a sum of products on its way to the output.
struct Epilogue {
  /// With a residual: how the sum would have been stored, and the factors of the two terms.
  struct Format sum;
  struct Format residual;
  float sum_factor;
  float residual_factor;
  struct UnaryArguments function;
  struct Format output;
};

/// A matrix product is a filter on images of one pixel.
struct FilterArguments {
  struct Axis y;
  struct Axis x;
  int transposed;
  /// Whether each pixel of the output reads the same one of the input, and no other.
  int is_pointwise;
  /// Of the output, over all samples.
  int pixels;
  int input_channels;
  int groups;
  /// The input and output channels of one group.
  int depth;
  int columns;
  /// Over the output, the input and the weights.
  struct Loops batches;
  struct Format input;
  int weight_flip;
  /// For compressed weights: the depth that shares a scale, and whether 16 bits are a bfloat16.
  int block;
  int is_bfloat;
  struct Epilogue epilogue;
};

/// Rows of `depth` floats, in which each `span` share a scale.
struct RoundingArguments {
  int depth;
  int span;
};

struct AttentionArguments {
  int queries;
  int keys;
  int depth;
  int width;
  /// The heads of the query that share one of the key.
  int sharing;
  float scale;
  int causal;
  int window;
  float softcap;
  int zeroes_nan;
  /// Over the heads of the mask, and its strides within one.
  struct Loops mask_heads;
  int mask_query_stride;
  int mask_key_stride;
};

struct PoolingArguments {
  struct Axis y;
  struct Axis x;
  int channels;
  int averages;
  int count_padding;
  float input_scale;
  float output_scale;
  struct Format input;
  struct Format output;
};

/// As `ResizeSample`.
struct Sample {
  int low;
  int high;
  float weight;
};

struct BilinearArguments {
  int input_height;
  int input_width;
  int height;
  int width;
  int channels;
  float factor;
  struct Format input;
  struct Format output;
};

struct BinaryArguments {
  /// A `BinaryOperation`, or -1 for Prelu.
  int operation;
  struct Loops loops;
  float a_factor;
  float b_factor;
  float product_factor;
  float output_scale;
  struct Format a;
  struct Format b;
  struct Format output;
};

/// The element's size tells float32, float16 and quantised bytes apart.
struct ConvertArguments {
  int input_size;
  int output_size;
  float scale;
  struct Format bytes;
};

/// `count` lines of `length` elements, each shared by a team of work-items.
struct Teams {
  int count;
  /// Whether neighbouring work-items take neighbouring lines, rather than elements of one line.
  int across;
  int length;
  /// To the start of a line in the output and the input, and from there to its elements.
  struct Loops lines;
  struct Loops elements;
};

struct ReduceArguments {
  struct Teams teams;
  int operation;
  /// What a line without elements gives.
  float identity;
  float factor;
  struct Format input;
  struct Format output;
};

struct SoftmaxArguments {
  struct Teams teams;
  int logarithmic;
  float beta;
  float output_scale;
  struct Format input;
  struct Format output;
};

struct LayerNormArguments {
  struct Teams teams;
  float epsilon;
};

/// The output's extents, innermost first.
struct SelectArguments {
  int rank;
  int extents[8];
};

#ifdef __cplusplus
}  // namespace lamina::opencl
#endif

#endif
