// A plug-in for QEMU 7.2. Whenever the guest asks for its parent's process id, which no engine
// does, this prints how many instructions it has run since the last time.
#include <cinttypes>
#include <cstdio>
#include <utility>

// Debian does not ship the header.
extern "C" {
struct Block;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*)(uint64_t, Block*));
void qemu_plugin_register_vcpu_tb_exec_inline(Block*, int operation, void* target, uint64_t value);
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t plugin,
                                              void (*)(uint64_t, unsigned, int64_t, int64_t));
size_t qemu_plugin_tb_n_insns(const Block*);

// NOLINTNEXTLINE(readability-identifier-naming,cppcoreguidelines-avoid-non-const-global-variables)
[[gnu::visibility("default")]] int qemu_plugin_version = 1;

[[gnu::visibility("default")]] int qemu_plugin_install(uint64_t plugin) {
  constexpr int kAddition = 0;
  constexpr int64_t kParentCall = 173;
  static uint64_t instructions = 0;
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, [](uint64_t, Block* block) {
    qemu_plugin_register_vcpu_tb_exec_inline(block, kAddition, &instructions,
                                             qemu_plugin_tb_n_insns(block));
  });
  qemu_plugin_register_vcpu_syscall_ret_cb(plugin, [](uint64_t, unsigned, int64_t call, int64_t) {
    if (call == kParentCall) std::printf("%" PRIu64 "\n", std::exchange(instructions, 0));
    std::fflush(stdout);
  });
  return 0;
}
}
