#include "benchmarks/combinations.h"

#include <algorithm>
#include <array>

#include "benchmarks/rows.h"
#include "benchmarks/sizes.h"
#include "gloo_rocm/reduce/rules.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

struct Use {
  const char* flag;
  bool (*is_taken_by)(Collective);
};

constexpr auto kUses = std::to_array<Use>({
    {"--op", takes_op},
    {"--root", takes_root},
    {"--out-of-place", takes_output},
    {"--tensors", takes_tensors},
    {"--replicas", takes_replicas},
    {"--in-flight", can_overlap},
    {"--algorithm", [](Collective call) { return !is_message(call); }},
});

void require_use(const Use& use, const std::vector<Collective>& listed) {
  if (std::ranges::any_of(listed, use.is_taken_by)) return;
  std::vector<Collective> takers;
  std::ranges::copy_if(enumerators<Collective>(), std::back_inserter(takers), use.is_taken_by);
  throw InvalidArgument(concat(use.flag, " does not apply to ",
                               join(listed, " or ", name_of<Collective>), ". It is for ",
                               join(takers, ", ", name_of<Collective>), '.'));
}

void require_whole_elements(std::uint64_t bytes, DataType type) {
  if (bytes % size_of(type) == 0) return;
  throw InvalidArgument(concat("--sizes: ", format_size(bytes), " is not a whole number of ",
                               name_of(type), " elements, which have ", size_of(type),
                               " bytes each."));
}

}  // namespace

void require_consistent(const Arguments& arguments,
                        const std::function<bool(const char* flag)>& was_given) {
  const Workload& work = arguments.work;
  for (const Use& use : kUses) {
    if (was_given(use.flag)) require_use(use, arguments.collectives);
  }
  for (const std::uint64_t bytes : arguments.sizes) require_whole_elements(bytes, work.type);
  if (const char* reason = why_undefined(work.type, work.op)) {
    throw InvalidArgument(concat("--op ", name_of(work.op), " does not apply to --type ",
                                 name_of(work.type), ": ", reason, '.'));
  }
  if (was_given("--factor") && work.op != ReduceOp::scaled_sum) {
    throw InvalidArgument(concat("--factor is for --op scaled_sum, not ", name_of(work.op), '.'));
  }
  if (work.op == ReduceOp::custom && arguments.memory == MemoryKind::device) {
    throw InvalidArgument("--op custom runs on the host, so it excludes --memory device.");
  }
  if (arguments.options.size) rows_of(arguments, *arguments.options.size);
}

}  // namespace gloo_rocm::bench
