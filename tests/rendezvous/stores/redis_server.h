// A real redis-server, which each test starts on loopback.
#pragma once

#include "rendezvous/stores/redis_store.h"
#include "tests/rendezvous/stores/store_fixtures.h"

namespace gloo_rocm {

class WithRedisServer : public testing::Test {
 protected:
  void SetUp() override {
    if (!shell("command -v redis-server >/dev/null"))
      GTEST_SKIP() << "redis-server is not installed";
  }

  /// Kills the server if it is running, and starts one.
  void serve(const std::string& options = "") {
    server_.reset();
    server_ =
        start_program(concat("redis-server --bind 127.0.0.1 --port ", port_.endpoint().port(),
                             " --dir '", directory_.path(), "' --save '' --logfile log ", options));
  }

  /// Talks to the server past the store.
  RedisReply tell(std::initializer_list<std::string_view> command) const {
    for (const Deadline deadline = ample();; sleep_for(std::chrono::milliseconds(1), deadline)) {
      try {
        return call_redis({connect_to(port_.endpoint(), deadline).get(), deadline}, command);
      } catch (const ConnectionError&) {
        if (deadline.has_passed()) throw;
      }
    }
  }

  std::string url(const std::string& login = "", const std::string& prefix = "job") const {
    return concat("redis://", login, port_.endpoint().text(), "/", prefix);
  }

  static std::unique_ptr<Store> open(const std::string& url,
                                     std::chrono::milliseconds timeout = kAmple) {
    return open_store(parse_store_url("STORE", url), 1, timeout);
  }

  /// The message of what a set throws, which must not be a timeout.
  static std::string refusal(const std::string& url) {
    try {
      open(url, std::chrono::seconds(10))->set("key", "value");
    } catch (const TimeoutError& error) {
      ADD_FAILURE() << error.what();
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::Not(testing::HasSubstr("secret")));
      return error.what();
    }
    return "accepted";
  }

  TemporaryDirectory directory_;
  ReservedPort port_;
  std::unique_ptr<ChildProcess> server_;
};

}  // namespace gloo_rocm
