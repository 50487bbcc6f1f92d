// One rank's view of the library being measured: gloo_rocm, or a "peer", which is another library
// that gloo_rocm is compared with.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "benchmarks/workload/operands.h"
#include "benchmarks/workload/workload.h"
#include "gloo_rocm/error.h"
#include "gloo_rocm/tools.h"

namespace gloo_rocm::bench {

/// What a call guarantees about its result, and so how the result can be checked.
enum class Guarantee : std::uint8_t {
  ordered,    ///< Reduced in rank order and rounded once.
  any_order,  ///< Partial results may be rounded, in any order.
  nothing,    ///< Only moves bytes.
};

/// How a call was carried out.
struct AlgorithmInfo {
  std::string algorithm;
  Guarantee guarantee = Guarantee::any_order;
};

struct Gpu {
  const tools::GpuRuntime* runtime = nullptr;
  int number = 0;

  /// The rank's own stream. Ranks that are threads would share the default stream.
  std::shared_ptr<void> stream{};
};

/// Messages between ranks that have been paired off, for --links.
class Pairing {
 public:
  Pairing() = default;
  Pairing(const Pairing&) = delete;
  Pairing& operator=(const Pairing&) = delete;
  virtual ~Pairing() = default;

  /// All ranks call this together, each with the rank of its partner if it has one.
  virtual void join(std::optional<int> partner) = 0;

  /// Both block.
  virtual void send(const Buffer& message) = 0;
  virtual void recv(const Buffer& message) = 0;

  /// A barrier of all ranks, whose timeout allows for pairs that are busy for this long.
  virtual void wait_for_all(std::chrono::duration<double> busy) = 0;

  /// Has the other ranks fail with this reason.
  virtual void abort(const std::string& reason) = 0;

  /// Closes the connections to the partner.
  virtual void leave() = 0;
};

class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// The rank and size in the whole job, even if a workload splits the job into groups.
  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Replaces each value with the greatest on any rank.
  virtual void allreduce_max(std::span<double> values) = 0;

  /// The function to time. It makes a call on each of `operands`, and returns when all calls have
  /// ended. There are several operands only if the workload has calls in flight. If the workload
  /// is enqueued, the function only queues its call on the operands' stream.
  virtual std::function<void()> prepare(const Workload& work,
                                        std::span<const Operands> operands) = 0;

  /// Describes the prepared call that has just returned.
  virtual AlgorithmInfo last_algorithm() const = 0;

  /// Throws if a queued call that its stream has passed has failed.
  virtual void check_queued_calls() {}

  /// The GPU for the `local_rank`th rank of this host. Throws DeviceError if no GPU is usable.
  virtual Gpu find_gpu(int /*local_rank*/) const {
    throw DeviceError("this program measures host memory only");
  }

  /// `options` are those with which this rank has joined.
  virtual std::unique_ptr<Pairing> make_pairing(const Options& /*options*/) {
    throw InvalidArgument("this program does not measure links");
  }

  double max(double value) {
    allreduce_max({&value, 1});
    return value;
  }

  void barrier() { max(0); }
};

}  // namespace gloo_rocm::bench
