#include "rewrite/simplify.h"

#include <algorithm>
#include <array>
#include <functional>

#include "lamina/layers/conversion.h"
#include "rewrite/passes/discarded_work.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

enum class Weights : uint8_t { KeepQuantized, Dequantize };

struct Sweeper {
  Graph& graph;
  ConstantFolder& folder;
  const Limits& limits;
  std::optional<std::string> left_alone{};

  void operator()(Weights weights, std::initializer_list<Rewrite> rewrites) {
    run(weights, rewrites);
  }

  void run(Weights weights, const auto& rewrites) {
    GraphEditor editor(graph);
    Rewriter rewriter(editor, folder);
    const auto rewrite_node = [&](const Node& node) -> Replacement {
      if (weights == Weights::Dequantize || !node.layer.is<Dequantize>()) {
        if (Replacement folded = folder.fold(graph, node)) return folded;
      }
      for (const auto& rewrite : rewrites) {
        try {
          if (Replacement replacement = rewrite(rewriter, node)) return replacement;
        } catch (const NeedsNumber&) {
          if (!left_alone) left_alone = describe(node);
        }
      }
      return std::nullopt;
    };
    editor.sweep(rewrite_node, rewriting_room(graph, limits));
  }
};

}  // namespace

size_t rewriting_room(const Graph& graph, const Limits& limits) {
  // Rewrites leave a graph about its size, but add several nodes for each that they keep.
  constexpr size_t kChurn = 64;
  return std::max(limits.layers, kChurn * graph.nodes().size());
}

std::optional<std::string> simplify(Graph& graph, Rewrites rewrites, ConstantFolder& folder,
                                    const Limits& limits) {
  Sweeper sweep{graph, folder, limits};
  if (rewrites == Rewrites::FoldingOnly) {
    sweep(Weights::Dequantize, {});
    return std::nullopt;
  }
  const auto quantizes = [](const Node& node) { return node.layer.is<Quantize>(); };
  if (std::ranges::any_of(graph.nodes(), quantizes)) {
    sweep(Weights::KeepQuantized, {remove_identity, fuse_qdq_group});
  }
  // Patterns are recognised before transposes start to move through them.
  sweep(Weights::Dequantize,
        {remove_identity, canonicalize, recognize_activation, recognize_normalization,
         recognize_rotary_embedding, recognize_attention, use_fully_connected,
         fuse_dynamic_quantization, keep_weights_compressed, fold_padding, use_dilation,
         fold_into_weights});
  sweep(Weights::Dequantize, {remove_identity, use_channels_last, append_before_transpose,
                              sink_transpose, fold_into_weights});
  sweep(Weights::Dequantize, {remove_identity, settle_transpose, convolve_along_rows,
                              separate_planes, keep_line_as_image, convolve_before_upsampling,
                              convolve_in_phases, remove_dead_channels, merge_duplicate});
  if (DiscardedWork discarded(graph); discarded.is_found()) {
    sweep.run(Weights::Dequantize,
              std::array{std::bind_front(&DiscardedWork::rewrite, &discarded)});
    sweep(Weights::Dequantize, {remove_identity, merge_duplicate});
  }
  return sweep.left_alone;
}

}  // namespace lamina
