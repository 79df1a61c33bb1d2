#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <new>

#include "command.h"
#include "command_line.h"
#include "lamina/error.h"

namespace lamina::cli {
namespace {

ExitStatus run(int argc, const char* const* argv) {
  const std::unique_ptr<Command> commands[] = {
      make_run_command(),       //
      make_explain_command(),   //
      make_compare_command(),   //
      make_bench_command(),     //
      make_profile_command(),   //
      make_backends_command(),  //
      make_conform_command(),
  };
  Command* command = parse_command_line(argc, argv, commands);
  const ExitStatus status = command != nullptr ? command->run() : ExitStatus::Done;
  if (std::fflush(stdout) != 0) {
    throw FileError(std::string("cannot write the output: ") + std::strerror(errno));
  }
  return status;
}

ExitStatus report(const char* message, ExitStatus status) {
  std::fflush(stdout);
  std::fprintf(stderr, "lamina: %s\n", message);
  return status;
}

ExitStatus run_and_report(int argc, const char* const* argv) {
  try {
    return run(argc, argv);
  } catch (const UnsupportedModel& error) {
    return report(error.what(), ExitStatus::Failed);
  } catch (const BackendError& error) {
    return report(error.what(), ExitStatus::Failed);
  } catch (const Cancelled& error) {
    return report(error.what(), ExitStatus::Failed);
  } catch (const std::bad_alloc&) {
    return report("out of memory", ExitStatus::BadInput);
  } catch (const std::exception& error) {
    return report(error.what(), ExitStatus::BadInput);
  }
}

}  // namespace
}  // namespace lamina::cli

int main(int argc, char** argv) {
  // A write past the limit on a file's size then fails like any other, and is cleaned up.
  std::signal(SIGXFSZ, SIG_IGN);
  return static_cast<int>(lamina::cli::run_and_report(argc, argv));
}
