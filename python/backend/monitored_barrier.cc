// A barrier in which every rank reports to rank 0, which can then name exactly who is missing.
//
// Programs, PyTorch's own tests among them, recognise these errors by their wording.

#include "python/backend/backend.h"
#include "python/backend/errors.h"
#include "python/backend/interpreter.h"
#include "support/text.h"

namespace gloo_rocm::pytorch {
namespace {

constexpr OpKind kSignalSend{c10d::OpType::SEND, "gloo_rocm:monitored_barrier"};
constexpr OpKind kSignalReceive{c10d::OpType::RECV, "gloo_rocm:monitored_barrier"};

TensorWork::Pointer send_signal(Runner& runner, int peer) {
  return runner.run(kSignalSend, {}, {}, {}, [peer](CallContext& call) {
    call.add(call.calls.send({}, peer, kMonitorTag, call.options));
  });
}

TensorWork::Pointer receive_signal(Runner& runner, int peer, CallMode mode = {}) {
  return runner.run(kSignalReceive, {}, {}, mode, [peer](CallContext& call) {
    call.add(call.calls.recv({}, peer, kMonitorTag, call.options));
  });
}

void report_to_rank_0(Runner& runner, int rank) try {
  send_signal(runner, 0)->wait();
  receive_signal(runner, 0)->wait();
} catch (const c10::DistError& error) {
  throw torch_error("error", concat("Rank ", rank,
                                    " successfully reached monitoredBarrier, but received errors "
                                    "while waiting for send/recv from rank 0: ",
                                    error.what_without_backtrace()));
}

std::string describe_missing(const std::vector<int>& missing) {
  return concat(missing.size() == 1 ? "Rank " : "Ranks ",
                join(missing, ", ", [](int rank) { return concat(rank); }),
                " failed to pass monitoredBarrier");
}

void collect_reports(Runner& runner, int size, std::chrono::milliseconds timeout, bool names_all) {
  const Deadline deadline = Deadline::after(timeout);
  CallMode without_timeout;
  without_timeout.timeout = kNoTimeout;
  std::vector<TensorWork::Pointer> answers;
  for (int rank = 1; rank < size; ++rank)
    answers.push_back(receive_signal(runner, rank, without_timeout));

  std::vector<int> missing;
  for (int rank = 1; rank < size && (names_all || missing.empty()); ++rank) {
    TensorWork& answer = *answers[rank - 1];
    if (!answer.await(deadline)) missing.push_back(rank);
    if (const std::exception_ptr error = answer.exception()) std::rethrow_exception(error);
  }
  if (!missing.empty()) {
    throw torch_error("timeout error", concat("Rank 0 timed out in monitoredBarrier after ",
                                              timeout.count(), " ms: ", describe_missing(missing)));
  }
  for (int rank = 1; rank < size; ++rank) answers[rank - 1] = send_signal(runner, rank);
  for (const TensorWork::Pointer& release : answers) release->wait();
}

}  // namespace

void Backend::monitoredBarrier(const c10d::BarrierOptions& options, bool names_all) {
  const bool is_set = options.timeout != c10d::kUnsetTimeout;
  const auto timeout = is_set ? options.timeout : getBackendOptions()->timeout;
  try {
    rank_ != 0 ? report_to_rank_0(*runner(), rank_)
               : collect_reports(*runner(), size_, timeout, names_all);
  } catch (const c10::DistError& error) {
    runner()->abort(error.what_without_backtrace());  // Its messages have failed alone.
    throw;
  }
}

}  // namespace gloo_rocm::pytorch
