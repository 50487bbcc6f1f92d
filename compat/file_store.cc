// The files behind Gloo's FileStore. Unlike the core's own file store, it takes each key only once,
// and needs a directory that exists.

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <system_error>

#include "gloo/rendezvous/file_store.h"
#include "support/hash.h"

namespace gloo::compat {
namespace {

class FileBackend final : public StoreBackend {
 public:
  explicit FileBackend(const std::string& path) {
    std::error_code error;
    directory_ = std::filesystem::canonical(path, error);
    GLOO_ENFORCE(!error && std::filesystem::is_directory(directory_, error), "The store's path '",
                 path, "' is not a directory.");
  }

  // A reader never sees a part of a value, and of two writers only one can make the link.
  bool put(const std::string& key, const std::vector<char>& value) override {
    const std::string path = path_of(key);
    std::random_device random;
    const std::string draft = MakeString(path, ".", random(), "-", random());
    std::ofstream file(draft, std::ios::binary);
    file.write(value.data(), std::ssize(value));
    file.close();
    int error = file && ::link(draft.c_str(), path.c_str()) == 0 ? 0 : errno;
    if (file && (error == EPERM || error == ENOTSUP || error == ENOSYS)) {  // No hard links there.
      error = has(key) ? EEXIST : std::rename(draft.c_str(), path.c_str()) == 0 ? 0 : errno;
    }
    ::unlink(draft.c_str());
    if (error != 0 && error != EEXIST) fail("write", path, error);
    return error == 0;
  }

  bool has(const std::string& key) override {
    // An NFS client remembers that a file was missing until the directory is opened again.
    const std::ifstream refresh(directory_);
    const std::string path = path_of(key);
    if (::access(path.c_str(), F_OK) == 0) return true;
    if (errno != ENOENT && errno != ESTALE) fail("read", path, errno);
    return false;
  }

  std::vector<char> get(const std::string& key) override {
    const std::string path = path_of(key);
    std::ifstream file(path, std::ios::binary);
    if (!file) fail("read", path, errno);
    return {std::istreambuf_iterator<char>(file), {}};
  }

 private:
  // A key may be too long for a file's name.
  std::string path_of(const std::string& key) const {
    return directory_ / ("gloo_" + std::to_string(gloo_rocm::fnv1a(key)));
  }

  [[noreturn]] static void fail(const char* verb, const std::string& path, int error) {
    throw IoException(MakeString("cannot ", verb, " the store's file ", path, ": ",
                                 std::generic_category().message(error)));
  }

  std::filesystem::path directory_;
};

}  // namespace

std::shared_ptr<StoreBackend> open_directory(const std::string& path) {
  return std::make_shared<FileBackend>(path);
}

}  // namespace gloo::compat
