#include "gloo_rocm/mpi/mpi_store.h"

#include <algorithm>

#include "support/wire.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;

enum class News : std::uint8_t { set, remove, failure };

}  // namespace

MpiStore::MpiStore(MPI_Comm comm, milliseconds timeout)
    : timeout_(timeout),
      channel_(comm, timeout, [this](std::string message) { apply(std::move(message)); }) {}

void MpiStore::set(const std::string& key, const std::string& value) {
  change(key, value);
  if (channel_.rank() == 0 && !std::exchange(has_invited_, true)) channel_.flush(timeout_);
}

std::string MpiStore::get(const std::string& key) {
  return entries_[key].value.value_or("");
}

bool MpiStore::wait(const std::string& key, milliseconds timeout) {
  const Entry& entry = entries_[key];
  channel_.run_until([&] { return entry.value || failure_; }, Deadline::after(timeout));
  if (failure_) throw Error(failure_->what());
  return entry.value.has_value();
}

void MpiStore::remove(const std::string& key) {
  change(key, std::nullopt);
}

void MpiStore::report(const Failure& failure) {
  WireWriter message;
  failure.write(message.put(News::failure).put(channel_.rank()));
  channel_.post(message.bytes());
}

void MpiStore::change(const std::string& key, const std::optional<std::string>& value) {
  WireWriter message;
  message.put(value ? News::set : News::remove).put(channel_.rank()).put(clock_ + 1).put(key);
  if (value) message.put(*value);
  channel_.post(message.bytes());
  apply(message.bytes());
}

void MpiStore::apply(std::string message) {
  WireReader reader(std::move(message));
  const auto news = reader.get<News>();
  const int writer = reader.get<int>();
  if (news == News::failure) {
    if (!failure_) failure_ = Failure::read(reader, writer);
    return;
  }
  Entry changed{{reader.get<std::uint64_t>(), writer}, {}};
  Entry& entry = entries_[reader.get_string()];
  if (news == News::set) changed.value = reader.get_string();
  clock_ = std::max(clock_, changed.version.first);
  if (changed.version > entry.version) entry = std::move(changed);
}

}  // namespace gloo_rocm
