#include "gloo_rocm/mesh/council.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/core/settings.h"
#include "support/remote_error.h"

namespace gloo_rocm {

void Motion::write(WireWriter& writer) const {
  write_ranks(writer.put(ballot), members);
}

Motion Motion::read(WireReader& reader) {
  return {reader.get<std::uint64_t>(), read_ranks(reader, kMaxRanks)};
}

void Record::write(WireWriter& writer) const {
  for (const bool flag : {has_group, is_shrinking, is_decided})
    writer.put<std::uint8_t>(flag ? 1 : 0);
  accepted.write(writer.put(promised));
  write_ranks(writer, lost);
}

Record Record::read(WireReader& reader) {
  const auto flag = [&reader] { return reader.get<std::uint8_t>() != 0; };
  return {flag(),
          flag(),
          flag(),
          reader.get<std::uint64_t>(),
          Motion::read(reader),
          read_ranks(reader, kMaxRanks)};
}

Record& Council::hear(const std::string& path, const Motion& motion) {
  Record& record = records_[path];
  if (record.is_decided || motion.ballot < record.promised) return record;
  record.promised = motion.ballot;
  if (!motion.members.empty()) record.accepted = motion;
  return record;
}

bool Council::has_voted() const {
  return std::ranges::any_of(
      records_, [](const auto& entry) { return !entry.second.accepted.members.empty(); });
}

void Council::decide(const std::string& path, std::vector<int> members) {
  Record& record = records_[path];
  if (!std::exchange(record.is_decided, true)) record.accepted.members = std::move(members);
}

}  // namespace gloo_rocm
