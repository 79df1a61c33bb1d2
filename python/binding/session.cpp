#include "lamina/session.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "arrays.h"
#include "bindings.h"
#include "lamina/error.h"
#include "native_call.h"

namespace lamina::python {
namespace {

/// An input whose memory is also an output's.
struct Overwritten {
  Tensor original;
  Tensor copy;
};

/// Replaces each such input by its copy. Outputs that overlap each other are refused later.
std::vector<Overwritten> separate(std::span<Tensor> inputs, std::span<const Tensor> outputs) {
  std::map<const std::byte*, const std::byte*> start_by_end;
  for (const Tensor& output : outputs) {
    if (!output || output.bytes().empty()) continue;
    start_by_end.emplace(std::to_address(output.bytes().end()), output.bytes().data());
  }
  std::vector<Overwritten> overwritten;
  for (Tensor& input : inputs) {
    const auto next = start_by_end.upper_bound(input.bytes().data());
    if (next != start_by_end.end() &&
        std::less<const std::byte*>()(next->second, std::to_address(input.bytes().end()))) {
      overwritten.push_back({input, input.clone()});
      input = overwritten.back().copy;
    }
  }
  return overwritten;
}

/// Lets outputs overlap inputs. A failed run leaves the inputs as they were, so it can be repeated.
void run_in_place(Session& session, std::span<Tensor> inputs, std::span<Tensor> outputs,
                  const RunOptions& options) {
  std::vector<Overwritten> overwritten = separate(inputs, outputs);
  try {
    session.run_into(inputs, outputs, options);
  } catch (...) {
    for (auto& [original, copy] : overwritten) {
      std::ranges::copy(copy.bytes(), original.bytes().begin());
    }
    throw;
  }
}

/// The items of a list, those of a dict in the order of `names`, or a lone item. A dict with other
/// keys gives None, which is no array.
nb::tuple arrange(nb::handle inputs, const nb::tuple& names) {
  if (PyList_CheckExact(inputs.ptr()) || PyTuple_CheckExact(inputs.ptr())) return nb::tuple(inputs);
  if (!PyDict_CheckExact(inputs.ptr())) return nb::make_tuple(inputs);
  nb::list items;
  for (const nb::handle name : names) {
    if (const nb::handle item = PyDict_GetItem(inputs.ptr(), name.ptr())) items.append(item);
  }
  return items.size() == nb::len(inputs) ? nb::tuple(items) : nb::make_tuple(nb::none());
}

/// Whose turn it is, among the threads that use a session or any that shares its state.
struct Turn {
  std::timed_mutex mutex;
  std::atomic<unsigned long> user{0};
};

/// A session that Python's threads take turns on.
class SharedSession {
 public:
  SharedSession(Session session, std::shared_ptr<Turn> turn, nb::tuple input_names,
                nb::tuple output_names)
      : session_(std::move(session)),
        turn_(std::move(turn)),
        input_names_(std::move(input_names)),
        output_names_(std::move(output_names)) {}

  const std::shared_ptr<Turn>& turn() const { return turn_; }

  /// Calls `body` without the GIL, once no other thread is using the session.
  template <class Body>
  auto use(const Body& body) {
    const unsigned long thread = PyThread_get_thread_ident();
    if (turn_->user == thread)
      throw InvalidArgument("a session cannot be used from inside its own run");
    NativeCall call;
    while (!turn_->mutex.try_lock() && !turn_->mutex.try_lock_for(std::chrono::milliseconds(50))) {
      call.check_signals();
    }
    turn_->user = thread;
    const std::unique_ptr<Turn, Leave> leave(turn_.get());
    return body(session_, call);
  }

  /// Returns None, without running, unless each input can be used as it is; the package then
  /// converts them. `out` is None, or has an array or None for each output.
  nb::object run(nb::handle given, nb::handle out, double timeout, nb::handle observer,
                 bool observe_outputs) {
    const std::span<const PortInfo> input_ports = session_.model().inputs();
    const std::span<const PortInfo> output_ports = session_.model().outputs();
    // The tuple keeps the arrays alive, whatever other threads do to the caller's list.
    const nb::tuple arrays = arrange(given, input_names_);
    if (arrays.size() != input_ports.size()) return nb::none();
    std::vector<Tensor> tensors(input_ports.size() + output_ports.size());
    const std::span<Tensor> inputs = std::span(tensors).first(input_ports.size());
    const std::span<Tensor> outputs = std::span(tensors).last(output_ports.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = try_borrow_array(arrays[i], input_ports[i].info.type);
      if (!inputs[i]) return nb::none();
    }
    for (size_t i = 0; !out.is_none() && i < outputs.size(); ++i) {
      if (!out[i].is_none()) outputs[i] = borrow_array(out[i], output_ports[i].info.type);
    }
    execute(inputs, outputs, timeout, observer, observe_outputs);

    const nb::object results = nb::steal(PyTuple_New(std::ssize(outputs)));
    if (!results) nb::raise_python_error();
    for (size_t i = 0; i < outputs.size(); ++i) {
      nb::object array = outputs[i].owner() ? to_array(std::move(outputs[i])) : nb::object(out[i]);
      NB_TUPLE_SET_ITEM(results.ptr(), i, array.release().ptr());
    }
    nb::object named = outputs_class_(results);
    nb::setattr(named, names_attribute_, output_names_);
    return named;
  }

 private:
  void execute(std::span<Tensor> inputs, std::span<Tensor> outputs, double timeout,
               nb::handle observer, bool observe_outputs) {
    use([&](Session& session, NativeCall& call) {
      RunOptions options{.timeout_seconds = timeout};
      options.cancelled = [&call] {
        call.check_signals();
        return false;
      };
      if (!observer.is_none()) {
        options.observer = [&](const WorkloadRun& step) {
          call.call_python([&] { observer(describe(step, observe_outputs)); });
        };
      }
      run_in_place(session, inputs, outputs, options);
    });
  }

  struct Leave {
    void operator()(Turn* turn) const {
      turn->user = 0;
      turn->mutex.unlock();
    }
  };

  static nb::object describe(const WorkloadRun& step, bool with_outputs) {
    nb::list outputs;
    if (with_outputs) {
      for (const Tensor& output : step.outputs) outputs.append(to_array(output.clone()));
    }
    return python_class("WorkloadRun")(to_python(step.workload), step.seconds, nb::tuple(outputs));
  }

  Session session_;
  std::shared_ptr<Turn> turn_;
  nb::tuple input_names_;
  nb::tuple output_names_;
  nb::object outputs_class_ = python_class("Outputs");
  nb::object names_attribute_ = nb::steal(PyUnicode_InternFromString("_names"));
};

/// It shares the state of `other`, unless that is null.
void make_session(SharedSession* self, const Model& model, SharedSession* other,
                  nb::tuple input_names, nb::tuple output_names) {
  const auto join = [&](Session& session, NativeCall&) { return Session(model, session); };
  Session session =
      other != nullptr ? other->use(join) : without_gil([&] { return Session(model); });
  new (self)
      SharedSession(std::move(session), other != nullptr ? other->turn() : std::make_shared<Turn>(),
                    std::move(input_names), std::move(output_names));
}

void set_state(SharedSession& self, nb::handle arrays) {
  const std::vector<Tensor> state = copy_arrays(arrays);
  self.use([&](Session& session, NativeCall&) { session.set_state(state); });
}

}  // namespace

void bind_session(nb::module_& module) {
  nb::class_<SharedSession>(module, "Session")
      .def("__init__", make_session, nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("run", &SharedSession::run, nb::arg().none(), nb::arg().none(), nb::arg(),
           nb::arg().none(), nb::arg())
      .def("reset",
           [](SharedSession& self) {
             self.use([](Session& session, NativeCall&) { session.reset(); });
           })
      .def("cached_length",
           [](SharedSession& self) {
             return self.use([](Session& session, NativeCall&) { return session.cached_length(); });
           })
      .def(
          "rewind",
          [](SharedSession& self, nb::handle given) {
            const auto length = to_number<size_t>(given, "length");
            self.use([&](Session& session, NativeCall&) { session.rewind(length); });
          },
          nb::arg().none())
      .def("state",
           [](SharedSession& self) {
             return to_arrays(
                 self.use([](Session& session, NativeCall&) { return session.state(); }));
           })
      .def("set_state", set_state)
      .def("explain", [](SharedSession& self) {
        return to_python(self.use([](Session& session, NativeCall&) { return session.explain(); }));
      });
}

}  // namespace lamina::python
