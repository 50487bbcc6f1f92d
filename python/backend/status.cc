#include "python/backend/status.h"

#include <pybind11/stl.h>

#include <functional>

#include "support/names.h"

namespace gloo_rocm::pytorch {
namespace {

namespace py = pybind11;
using namespace py::literals;

double in_seconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double>(time).count();
}

// A host's name need not be UTF-8.
py::object to_text(const std::string& bytes) {
  return py::bytes(bytes).attr("decode")("errors"_a = "replace");
}

py::dict fields_of(const Statistics& counts) {
  py::dict waited_for;
  for (const auto& [rank, time] : counts.waited_for) waited_for[py::int_(rank)] = in_seconds(time);
  return py::dict("collectives"_a = counts.collectives,
                  "collective_bytes"_a = counts.collective_bytes, "sends"_a = counts.sends,
                  "sent_bytes"_a = counts.sent_bytes, "receives"_a = counts.receives,
                  "received_bytes"_a = counts.received_bytes,
                  "waited"_a = in_seconds(counts.waited), "waited_for"_a = waited_for);
}

py::dict fields_of(const RankStatus& rank) {
  return py::dict("host"_a = to_text(rank.host), "pid"_a = rank.pid,
                  "global_rank"_a = rank.global_rank, "state"_a = name_of(rank.state),
                  "call"_a = to_text(rank.call), "time_in_call"_a = in_seconds(rank.time_in_call),
                  "last_call"_a = rank.last_call, "awaited"_a = rank.awaited,
                  "time_waiting"_a = in_seconds(rank.time_waiting),
                  "error"_a = to_text(rank.error));
}

// Another thread may hold the backend's lock while it needs the GIL.
template <class Ask>
auto ask_communicator(Backend& backend, Ask ask) {
  const py::gil_scoped_release released;
  const std::shared_ptr<Group> group = backend.group();
  try {
    return ask(group->communicator);
  } catch (const Error&) {
    std::rethrow_exception(group->explain(std::current_exception()));
  }
}

}  // namespace

py::dict statistics_of(Backend& backend) {
  return fields_of(ask_communicator(backend, std::mem_fn(&Communicator::statistics)));
}

py::tuple status_of(Backend& backend, std::chrono::milliseconds timeout) {
  const GroupStatus status = ask_communicator(
      backend, [timeout](const Communicator& comm) { return comm.status(timeout); });
  py::list ranks;
  for (const RankStatus& rank : status.ranks)
    ranks.append(py::make_tuple(fields_of(rank), fields_of(rank.statistics)));
  py::dict stragglers;
  for (const auto& [rank, share] : status.stragglers) stragglers[py::int_(rank)] = share;
  py::list findings;
  for (const std::string& finding : status.findings) findings.append(to_text(finding));
  return py::make_tuple(ranks, stragglers, findings);
}

}  // namespace gloo_rocm::pytorch
