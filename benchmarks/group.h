// One rank's view of the library being measured: gloo_rocm, or a peer that it is compared with.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "benchmarks/operands.h"
#include "benchmarks/workload.h"
#include "gloo_rocm/core/device.h"
#include "gloo_rocm/error.h"

namespace gloo_rocm::bench {

/// What a call promises about its result, and so how it can be checked.
enum class Promise : std::uint8_t {
  ordered,    ///< Reduced in rank order and rounded once.
  any_order,  ///< Partial results may be rounded, in any order.
  nothing,    ///< Only moves bytes.
};

/// How a call was carried out.
struct Method {
  std::string algorithm;
  Promise promise = Promise::any_order;
};

struct Gpu {
  const DeviceBackend* backend = nullptr;
  int number = 0;
};

class Group {
 public:
  Group() = default;
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  virtual ~Group() = default;

  /// In the whole job, whatever groups a workload splits it into.
  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Replaces each value with the greatest on any rank. Never timed; also serves as the barrier.
  virtual void take_max(std::span<double> values) = 0;

  /// What to time: a call on each of `operands`, all ended when it returns. There are several only
  /// if the workload has calls in flight.
  virtual std::function<void()> prepare(const Workload& work,
                                        std::span<const Operands> operands) = 0;

  /// Describes the prepared call that has just returned.
  virtual Method last_method() const = 0;

  /// The GPU for the `local_rank`th rank of this host. Throws DeviceError if it cannot be used.
  virtual Gpu find_gpu(int /*local_rank*/) const {
    throw DeviceError("this program measures host memory only");
  }

  double max(double value) {
    take_max({&value, 1});
    return value;
  }
};

}  // namespace gloo_rocm::bench
