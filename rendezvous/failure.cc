#include "rendezvous/failure.h"

#include <string_view>

#include "support/text.h"

namespace gloo_rocm {

Failure Failure::read(WireReader& reader, int reporter) {
  const auto kind = reader.get<Kind>();
  const auto culprit = reader.get<std::int32_t>();
  Failure failure(kind, concat(reader.get_string(), " (reported by rank ", reporter, ")"), culprit);
  failure.is_hearsay_ = true;
  return failure;
}

void Failure::write(WireWriter& writer) const {
  constexpr std::size_t kLongestCause = 4096;
  writer.put(kind_).put(culprit_).put(std::string_view(what()).substr(0, kLongestCause));
}

void Failure::raise(const std::string& context) const {
  const std::string message = concat(context, ": ", what());
  if (kind_ == Kind::timeout) throw TimeoutError(message);
  if (kind_ == Kind::mismatch) throw MismatchError(message);
  throw PeerError(culprit_, message);
}

}  // namespace gloo_rocm
