#include "support/remote_error.h"

#include <new>
#include <string_view>
#include <utility>

#include "support/text.h"

namespace gloo_rocm {

void write_ranks(WireWriter& writer, const std::vector<int>& ranks) {
  writer.put(static_cast<std::uint16_t>(ranks.size()));
  for (const int rank : ranks) writer.put(static_cast<std::uint16_t>(rank));
}

std::vector<int> read_ranks(WireReader& reader, int group_size) {
  std::vector<int> ranks;
  for (auto left = reader.get<std::uint16_t>(); left > 0; --left) {
    if (ranks.emplace_back(reader.get<std::uint16_t>()) >= group_size)
      throw ConnectionError("a message names a rank that is not in the group");
  }
  return ranks;
}

RemoteError RemoteError::timeout(const std::string& cause, std::vector<int> late) {
  RemoteError remote(Kind::timeout, cause);
  remote.late_ = std::move(late);
  return remote;
}

RemoteError RemoteError::read(WireReader& reader, int sender) {
  const auto kind = reader.get<Kind>();
  const auto culprit = reader.get<std::int32_t>();
  const auto reporter = reader.get<std::int32_t>();
  RemoteError remote(kind, reader.get_string(), culprit);
  remote.late_ = read_ranks(reader, UINT16_MAX);
  remote.reporter_ = reporter >= 0 ? reporter : sender;
  return remote;
}

void RemoteError::write(WireWriter& writer) const {
  constexpr std::size_t kLongestCause = 4096;
  writer.put(kind_).put(culprit_).put(reporter_);
  writer.put(std::string_view(what()).substr(0, kLongestCause));
  write_ranks(writer, late_);
}

void RemoteError::raise(const std::string& context, const std::string& background) const {
  std::string message = concat(context, ": ", what());
  if (is_forwarded()) message += concat(" (reported by rank ", reporter_, ")");
  if (kind_ == Kind::timeout) throw TimeoutError(message + background, late_);
  if (kind_ == Kind::mismatch) throw MismatchError(message + background);
  throw PeerError(culprit_, message);
}

std::string explain(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? describe_errno(ENOMEM)
                                                                : error.what();
}

std::exception_ptr as_public(const std::exception_ptr& cause, const std::string& context,
                             const std::function<std::string()>& background) noexcept try {
  try {
    std::rethrow_exception(cause);
  } catch (const RemoteError& remote) {
    remote.raise(context, background ? background() : "");
  } catch (const ExcludedError& error) {
    throw ExcludedError(concat(context, ": ", error.what()));
  } catch (const AbortError& error) {
    throw AbortError(concat(context, ": ", error.what()));
  } catch (const DeviceError& error) {
    throw DeviceError(concat(context, ": ", error.what()));
  } catch (const PeerError& error) {
    throw PeerError(error.rank(), concat(context, ": ", error.what()));
  } catch (const TimeoutError& error) {
    throw TimeoutError(concat(context, ": ", error.what()), error.ranks());
  } catch (const MismatchError& error) {
    throw MismatchError(concat(context, ": ", error.what()));
  } catch (const std::exception& error) {
    throw Error(concat(context, ": ", explain(error)));
  }
} catch (const std::exception&) {
  return std::current_exception();
}

void rethrow_as_error() {
  try {
    throw;
  } catch (const std::bad_alloc& error) {
    throw Error(explain(error));
  }
}

}  // namespace gloo_rocm
