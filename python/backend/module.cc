// The extension module gloo_rocm._backend. gloo_rocm/_backend.pyi documents it.

#include <pybind11/chrono.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include "python/backend/backend.h"
#include "python/backend/callback_order.h"
#include "python/backend/callback_threads.h"
#include "python/backend/errors.h"
#include "python/backend/flight_recorder.h"
#include "python/backend/status.h"
#include "support/parse.h"
#include "support/thread.h"

namespace gloo_rocm::pytorch {
namespace {

namespace py = pybind11;
using namespace py::literals;
using Text = std::optional<std::string>;
using OptionsPointer = c10::intrusive_ptr<BackendOptions>;

OptionsPointer make_options(const Text& transport, const Text& interfaces,
                            std::optional<bool> ordered, const Text& ports, const Text& advertise,
                            const Text& secret, const Text& tls_cert, const Text& tls_key,
                            const Text& tls_ca, const Text& trace, std::optional<bool> gpu_ipc,
                            std::optional<int> rails, const Text& tuning, const Text& cards,
                            std::optional<bool> blocking_wait) try {
  auto options = c10::make_intrusive<BackendOptions>();
  options->settings = {.interfaces = interfaces,
                       .ordered = ordered,
                       .ports = ports,
                       .advertise = advertise,
                       .secret = secret,
                       .tls_cert = tls_cert,
                       .tls_key = tls_key,
                       .tls_ca = tls_ca,
                       .trace = trace,
                       .gpu_ipc = gpu_ipc,
                       .rails = rails,
                       .tuning = tuning,
                       .cards = cards};
  options->blocking_wait = blocking_wait;
  if (transport) options->settings.transport = parse_enum<Transport>("transport", *transport);
  return options;
} catch (const InvalidArgument& error) {
  throw py::value_error(error.what());
}

c10::intrusive_ptr<Backend> make_backend(const c10::intrusive_ptr<c10d::Store>& store, int rank,
                                         int size, std::chrono::milliseconds timeout,
                                         const std::optional<OptionsPointer>& given,
                                         const std::vector<std::uint64_t>& global_ranks,
                                         const std::string& name) {
  BackendOptions options = given ? **given : BackendOptions();
  options.timeout = timeout;
  options.global_ranks_in_group = global_ranks;
  options.group_name = name;
  return Backend::join(store, rank, size, options);
}

// As stock Gloo's class is made. Only Python knows what that backend's devices stand for.
c10::intrusive_ptr<Backend> make_backend_from_options(
    const c10::intrusive_ptr<c10d::Store>& store, int rank, int size,
    const c10::intrusive_ptr<c10d::Backend::Options>& given) {
  const py::object own = py::module_::import("gloo_rocm._gloo_options").attr("own_options")(given);
  return Backend::join(store, rank, size, own.cast<const BackendOptions&>());
}

py::object run_callback(AttachedCallback& attached, const py::object& callback,
                        const py::object& future, const py::object& before_waiting) {
  py::object result;
  attached.run([&] { result = callback(future); },
               [&] {
                 const py::gil_scoped_acquire gil;
                 before_waiting();
               });
  return result;
}

std::optional<std::pair<std::uint64_t, std::vector<c10::Device>>> origin_of(
    const c10d::Work& work) {
  if (dynamic_cast<const QueuedWork*>(&work) != nullptr ||
      dynamic_cast<const QueuedBatch*>(&work) != nullptr)
    return std::pair(kQueuedOrigin, std::vector<c10::Device>());
  const auto* own = dynamic_cast<const TensorWork*>(&work);
  if (own == nullptr) return std::nullopt;
  return std::pair(own->origin(), own->gpus());
}

void post(py::object task) {
  per_process<CallbackThreads>()->post([handle = task.release()] {
    const py::gil_scoped_acquire gil;
    try {
      py::reinterpret_steal<py::object>(handle)();
    } catch (py::error_already_set& error) {
      error.discard_as_unraisable("a task for gloo_rocm's callback threads");
    }
  });
}

void define(py::module_& module) {
  py::module_::import("torch.distributed");

  const auto none = py::none();
  py::class_<BackendOptions, c10d::Backend::Options, OptionsPointer>(module, "Options")
      .def(py::init(&make_options), py::kw_only(), "transport"_a = none, "interfaces"_a = none,
           "ordered"_a = none, "ports"_a = none, "advertise"_a = none, "secret"_a = none,
           "tls_cert"_a = none, "tls_key"_a = none, "tls_ca"_a = none, "trace"_a = none,
           "gpu_ipc"_a = none, "rails"_a = none, "tuning"_a = none, "cards"_a = none,
           "blocking_wait"_a = none)
      .def_readwrite("_is_gloo", &BackendOptions::is_gloo)
      .def("__copy__", &BackendOptions::clone)
      .def("__deepcopy__",
           [](const BackendOptions& self, const py::object& /*memo*/) { return self.clone(); });

  py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module, "Backend")
      .def(py::init(&make_backend), "store"_a, "rank"_a, "size"_a,
           "timeout"_a = kBackendDefaultTimeout, "options"_a = none,
           "global_ranks"_a = std::vector<std::uint64_t>(), "name"_a = "")
      .def(py::init(&make_backend_from_options), "store"_a, "rank"_a, "size"_a,
           "options"_a.none(false))
      .def("_set_default_timeout", &Backend::setTimeout, "timeout"_a)
      .def_property_readonly("options", &Backend::getBackendOptions)
      .def("get_error", &Backend::getError)
      .def("_statistics", &statistics_of)
      .def("_status", &status_of, "timeout"_a)
      // PyTorch calls this on the ranks that a new group leaves out. They have nothing to do.
      .def("perform_nocolor_split", [](const Backend& /*self*/, const py::object& /*device*/) {});

  py::class_<AttachedCallback>(module, "AttachedCallback")
      .def(py::init<std::uint64_t, bool>(), "origin"_a, "is_awaited"_a)
      .def("bring_forward", &AttachedCallback::bring_forward)
      .def("has_returned", &AttachedCallback::has_returned)
      .def("run", &run_callback, "callback"_a, "future"_a, "before_waiting"_a);
  module.attr("MESSAGE") = kMessageOrigin;
  module.attr("NO_GROUP") = kNoGroup;
  module.attr("QUEUED") = kQueuedOrigin;
  module.attr("STATUS_TIMEOUT") = kStatusTimeout;
  module.def("origin_of", &origin_of, "work"_a);
  module.def("enable_recorder", &FlightRecorder::enable, "default_size"_a);
  module.def("recorded_groups", &FlightRecorder::groups);
  module.def("recorded_calls", &FlightRecorder::calls, "with_stacks"_a);
  module.def("post", &post, "task"_a);
  module.def("prepare_for_exit", &Runner::prepare_for_exit, "has_failed"_a,
             py::call_guard<py::gil_scoped_release>());
}

}  // namespace
}  // namespace gloo_rocm::pytorch

PYBIND11_MODULE(_backend, module) {
  gloo_rocm::pytorch::define(module);
}
