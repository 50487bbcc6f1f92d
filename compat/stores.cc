// Gloo's file and Redis stores, as the library's own stores with Gloo's errors.

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "gloo/compat/polled_store.h"
#include "gloo_rocm/error.h"
#include "gloo_rocm/store.h"

namespace gloo::compat {
namespace {

template <class Action>
auto with_io_exception(Action action) try {
  return action();
} catch (const gloo_rocm::InvalidArgument& error) {
  throw EnforceNotMet(__FILE__, __LINE__, "the arguments are valid", error.what());
} catch (const gloo_rocm::Error& error) {
  throw IoException(error.what());
}

class UrlBackend final : public StoreBackend {
 public:
  explicit UrlBackend(const std::string& url)
      : store_(with_io_exception([&] { return gloo_rocm::open_store(url); })) {}

  bool put(const std::string& key, const std::vector<char>& value) override {
    return use([&] {
      if (store_->wait(key, {})) return false;
      store_->set(key, {value.begin(), value.end()});
      return true;
    });
  }

  bool has(const std::string& key) override {
    return use([&] { return store_->wait(key, {}); });
  }

  std::vector<char> get(const std::string& key) override {
    const std::string value = use([&] { return store_->get(key); });
    return {value.begin(), value.end()};
  }

 private:
  template <class Action>
  std::invoke_result_t<Action> use(Action action) {
    const std::lock_guard lock(mutex_);
    return with_io_exception(action);
  }

  std::mutex mutex_;
  std::unique_ptr<gloo_rocm::Store> store_;
};

}  // namespace

// The final dot keeps the URL's parser from trimming the directory's name.
std::shared_ptr<StoreBackend> open_directory(const std::string& path) {
  std::error_code error;
  const std::filesystem::path directory = std::filesystem::canonical(path, error);
  GLOO_ENFORCE(!error && std::filesystem::is_directory(directory, error), "The store's path '",
               path, "' is not a directory.");
  std::string url = "file://";
  for (const char each : directory.string()) url += each == '%' ? "%25" : std::string(1, each);
  return std::make_shared<UrlBackend>(url + "/.");
}

std::shared_ptr<StoreBackend> open_redis(const std::string& host, int port) {
  GLOO_ENFORCE(port > 0 && port < 65536, "The port of the Redis server is ", port, ".");
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return std::make_shared<UrlBackend>(
      MakeString("redis://", is_ipv6 ? "[" + host + "]" : host, ":", port));
}

}  // namespace gloo::compat
