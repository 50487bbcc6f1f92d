// A store in a directory that all ranks can see, one file for each key. It relies on nothing but
// the atomicity of rename, which NFS has too.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <string_view>
#include <system_error>
#include <utility>

#include "rendezvous/stores/store_url.h"
#include "support/clock_ticker.h"
#include "support/deadline.h"
#include "support/descriptor.h"
#include "support/hash.h"
#include "support/host.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kFirstPoll = 200us;
constexpr Clock::duration kLongestPoll = 100ms;

// The hash tells keys apart. The label only helps a person who lists the directory.
std::string file_name(std::string_view key) {
  std::string label(key.substr(0, 64));
  const auto is_plain = [](char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9'); };
  std::ranges::replace_if(label, [&](char c) { return !is_plain(c); }, '_');
  return concat(label, "_", fnv1a(key));
}

// NFS reports ESTALE for a file that another host has removed or replaced.
bool is_gone(int code) {
  return code == ENOENT || code == ESTALE;
}

// False, with errno set, if it fails.
bool write_all(const Descriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(static_cast<std::size_t>(count));
  }
  // NFS sends the data, and reports a full disk, whenever a copy of the descriptor is closed.
  const int copy = ::fcntl(file.get(), F_DUPFD_CLOEXEC, 0);
  return copy >= 0 && ::close(copy) == 0;
}

class FileStore final : public Store {
 public:
  explicit FileStore(std::string directory) : directory_(std::move(directory)) {
    std::error_code error;
    std::filesystem::create_directories(directory_, error);
    if (error)
      throw_system_error("cannot create the store's directory " + directory_, error.value());
  }

  void set(const std::string& key, const std::string& value) override {
    const std::string path = path_of(key);
    const std::string draft = concat(directory_, "/.draft_", random_hex(8));
    const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (file && write_all(file, value) && std::rename(draft.c_str(), path.c_str()) == 0) return;
    const int code = errno;
    // If the reply to a rename is lost, NFS repeats the rename, which then fails with ENOENT.
    if (file && code == ENOENT && open(key) && get(key) == value) return;
    ::unlink(draft.c_str());
    throw_system_error("cannot write the store's file " + path, code);
  }

  std::string get(const std::string& key) override {
    const Descriptor file = open(key);
    if (!file) return {};
    std::string value;
    std::array<char, 4096> chunk{};
    while (const ssize_t count = ::read(file.get(), chunk.data(), chunk.size())) {
      const int code = errno;
      if (count > 0) {
        value.append(chunk.data(), static_cast<std::size_t>(count));
      } else if (is_gone(code)) {
        return {};
      } else if (code != EINTR) {
        throw_system_error("cannot read the store's file " + path_of(key), code);
      }
    }
    return value;
  }

  bool wait(const std::string& key, std::chrono::milliseconds timeout) override {
    const auto ticker = per_process<ClockTicker>();  // A network file system may be slow.
    const Deadline deadline = Deadline::after(timeout);
    for (auto pause = kFirstPoll; !open(key); pause = std::min(pause * 3 / 2, kLongestPoll)) {
      if (deadline.has_passed()) return false;
      sleep_for(pause, deadline);
    }
    return true;
  }

  void remove(const std::string& key) override {
    const std::string path = path_of(key);
    if (::unlink(path.c_str()) == 0) return;
    const int code = errno;
    if (!is_gone(code)) throw_system_error("cannot remove the store's file " + path, code);
  }

 private:
  std::string path_of(const std::string& key) const {
    return concat(directory_, "/", file_name(key));
  }

  // Returns an empty Descriptor if the key has no value.
  Descriptor open(const std::string& key) const {
    // An NFS client remembers that a file was missing until it looks at the directory afresh, which
    // opening the directory makes it do.
    const Descriptor directory(::open(directory_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    const std::string path = path_of(key);
    Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    const int code = errno;
    if (!file && !is_gone(code)) throw_system_error("cannot read the store's file " + path, code);
    return file;
  }

  std::string directory_;
};

}  // namespace

std::unique_ptr<Store> open_file_store(const FileStoreUrl& url) {
  return std::make_unique<FileStore>(url.directory);
}

}  // namespace gloo_rocm
