#include "gloo_rocm/arguments.h"

#include <cstdint>
#include <limits>

#include "gloo_rocm/error.h"
#include "gloo_rocm/reduce/rules.h"
#include "gloo_rocm/settings.h"
#include "support/names.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

// More than any machine can address, and far enough from 2^64 that no offset overflows. It also
// catches a negative count that was converted to unsigned.
constexpr std::uint64_t kMaxCount = std::uint64_t{1} << 48;

static_assert(kMaxRanks - 1 <= std::numeric_limits<decltype(Signature::root)>::max());

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse_call(Collective collective,
                                                        const Parts&... parts) {
  throw InvalidArgument(concat(name_of(collective), ": ", parts...));
}

std::string describe_buffer(const ConstBuffer& buffer) {
  return concat(name_of(buffer.type()), " x ", buffer.count(),
                buffer.is_on_device() ? " on a GPU" : " on the host");
}

Signature check_call(Collective collective, const ConstBuffer& input, const Buffer& output,
                     const CallOptions& options) {
  if (!is_enumerator(output.type())) {
    refuse_call(collective, static_cast<int>(output.type()), " is not a DataType");
  }
  if (output.count() > kMaxCount) {
    refuse_call(collective, "the count ", output.count(), " is beyond the limit of 2^48 elements");
  }
  if (input.type() != output.type() || input.count() != output.count() ||
      input.is_on_device() != output.is_on_device()) {
    refuse_call(collective, "the input is ", describe_buffer(input), ", but the output is ",
                describe_buffer(output));
  }
  if (output.count() > 0 && (input.data() == nullptr || output.data() == nullptr)) {
    refuse_call(collective, "a buffer of ", describe_buffer(output), " has a null pointer");
  }
  const auto from = reinterpret_cast<std::uintptr_t>(input.data());
  const auto to = reinterpret_cast<std::uintptr_t>(output.data());
  const std::uint64_t distance = from < to ? to - from : from - to;
  if (distance != 0 && distance < output.count() * size_of(output.type())) {
    refuse_call(collective, "the input and the output overlap: they start ", distance,
                " bytes apart and are ", describe_buffer(output));
  }
  if (options.timeout && options.timeout->count() <= 0) {
    refuse_call(collective, "the timeout must be positive, not ", options.timeout->count(), " ms");
  }
  return {.count = output.count(),
          .collective = collective,
          .type = output.type(),
          .algorithm = options.algorithm,
          .memory = output.is_on_device() ? Memory::device : Memory::host};
}

}  // namespace

Signature check_allreduce(const ConstBuffer& input, const Buffer& output, ReduceOp op,
                          const CallOptions& options) {
  if (!is_enumerator(op))
    refuse_call(Collective::allreduce, static_cast<int>(op), " is not a ReduceOp");
  Signature signature = check_call(Collective::allreduce, input, output, options);
  if (const char* why = why_undefined(output.type(), op)) {
    refuse_call(Collective::allreduce, name_of(op), " does not apply to ", name_of(output.type()),
                ": ", why);
  }
  if (op == ReduceOp::scaled_sum || op == ReduceOp::custom) {
    refuse_call(Collective::allreduce, name_of(op), " needs an operand that this call cannot take");
  }
  signature.op = op;
  return signature;
}

Signature check_broadcast(const ConstBuffer& input, const Buffer& output, int root, Group group,
                          const CallOptions& options) {
  if (root < 0 || root >= group.size) {
    refuse_call(Collective::broadcast, "the root is ", root, ", but the ranks are 0 to ",
                group.size - 1);
  }
  Signature signature = check_call(Collective::broadcast, input, output, options);
  signature.root = static_cast<std::int16_t>(root);
  return signature;
}

}  // namespace gloo_rocm
