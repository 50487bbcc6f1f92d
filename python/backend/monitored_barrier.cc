// A barrier in which rank 0 takes a roll call, so that it can name exactly who is missing.
//
// Programs, PyTorch's own tests among them, recognise these errors by their wording.

#include "python/backend/backend.h"
#include "python/backend/errors.h"
#include "python/backend/interpreter.h"
#include "support/text.h"

namespace gloo_rocm::pytorch {
namespace {

constexpr Kind kAnswer{c10d::OpType::SEND, "gloo_rocm:monitored_barrier"};
constexpr Kind kListening{c10d::OpType::RECV, "gloo_rocm:monitored_barrier"};

TensorWork::Pointer signal_to(Runner& runner, int peer) {
  return runner.run(kAnswer, {}, {}, {}, [peer](Start& call) {
    call.add(call.calls.send({}, peer, kMonitorTag, call.options));
  });
}

TensorWork::Pointer listen_to(Runner& runner, int peer, Manner manner = {}) {
  return runner.run(kListening, {}, {}, manner, [peer](Start& call) {
    call.add(call.calls.recv({}, peer, kMonitorTag, call.options));
  });
}

void report_to_rank_0(Runner& runner, int rank) try {
  signal_to(runner, 0)->wait();
  listen_to(runner, 0)->wait();
} catch (const c10::DistError& error) {
  throw torch_error("error", concat("Rank ", rank,
                                    " successfully reached monitoredBarrier, but received errors "
                                    "while waiting for send/recv from rank 0: ",
                                    error.what_without_backtrace()));
}

std::string accuse(const std::vector<int>& missing) {
  return concat(missing.size() == 1 ? "Rank " : "Ranks ",
                join(missing, ", ", [](int rank) { return concat(rank); }),
                " failed to pass monitoredBarrier");
}

void call_the_roll(Runner& runner, int size, std::chrono::milliseconds timeout, bool names_all) {
  const Deadline deadline = Deadline::after(timeout);
  Manner patient;
  patient.timeout = kNoTimeout;
  std::vector<TensorWork::Pointer> answers;
  for (int rank = 1; rank < size; ++rank) answers.push_back(listen_to(runner, rank, patient));

  std::vector<int> missing;
  for (int rank = 1; rank < size && (names_all || missing.empty()); ++rank) {
    TensorWork& answer = *answers[rank - 1];
    if (!answer.await(deadline)) missing.push_back(rank);
    if (const std::exception_ptr error = answer.exception()) std::rethrow_exception(error);
  }
  if (!missing.empty()) {
    const std::string cause = concat("Rank 0 timed out in monitoredBarrier after ", timeout.count(),
                                     " ms: ", accuse(missing));
    runner.abort(cause);
    throw torch_error("timeout error", cause);
  }
  for (int rank = 1; rank < size; ++rank) answers[rank - 1] = signal_to(runner, rank);
  for (const TensorWork::Pointer& release : answers) release->wait();
}

}  // namespace

void Backend::monitoredBarrier(const c10d::BarrierOptions& options, bool names_all) {
  if (rank_ != 0) return report_to_rank_0(*runner_, rank_);
  const bool is_set = options.timeout != c10d::kUnsetTimeout;
  call_the_roll(*runner_, size_, is_set ? options.timeout : getBackendOptions()->timeout,
                names_all);
}

}  // namespace gloo_rocm::pytorch
