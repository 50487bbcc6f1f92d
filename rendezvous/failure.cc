#include "rendezvous/failure.h"

#include <string_view>

#include "support/text.h"

namespace gloo_rocm {

Failure Failure::read(WireReader& reader, int sender) {
  const auto kind = reader.get<Kind>();
  const auto culprit = reader.get<std::int32_t>();
  const auto reporter = reader.get<std::int32_t>();
  Failure failure(kind, reader.get_string(), culprit);
  failure.reporter_ = reporter >= 0 ? reporter : sender;
  return failure;
}

void Failure::write(WireWriter& writer) const {
  constexpr std::size_t kLongestCause = 4096;
  writer.put(kind_).put(culprit_).put(reporter_);
  writer.put(std::string_view(what()).substr(0, kLongestCause));
}

void Failure::raise(const std::string& context) const {
  std::string message = concat(context, ": ", what());
  if (is_hearsay()) message += concat(" (reported by rank ", reporter_, ")");
  if (kind_ == Kind::timeout) throw TimeoutError(message);
  if (kind_ == Kind::mismatch) throw MismatchError(message);
  throw PeerError(culprit_, message);
}

}  // namespace gloo_rocm
