// The libuv transport: streams that libuv reads and writes. On the wire they are plain TCP.
//
// libuv's loop has no thread of its own. Each read of a stream runs one iteration of the loop.
#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <uv.h>

#include <csignal>
#include <map>
#include <optional>
#include <vector>

#include "support/thread.h"
#include "transport/socket_links.h"

namespace gloo_rocm {
namespace {

constexpr std::string_view kNoLoop = "cannot start a libuv loop";
constexpr int kFirstRail = -1;  // Stands for all its traffics.

// On Linux, libuv's error codes are those of errno, negated.
void check(int status, std::string_view what) {
  if (status < 0) throw_system_error(what, -status);
}

// libuv aborts if its first loop finds no descriptors free, or if it has to close descriptor 0, 1
// or 2. This checks that enough are free, and returns placeholders for any of 0 to 2 that is
// closed.
std::vector<Descriptor> reserve_descriptors_for_loop() {
  constexpr int kNeeded = 8;
  std::vector<Descriptor> placeholders;
  while (std::ssize(placeholders) < STDERR_FILENO + 1 + kNeeded) {
    if (placeholders.emplace_back(::eventfd(0, EFD_CLOEXEC))) continue;
    const int code = errno;
    placeholders.clear();  // Sanitizers need descriptors to check the exception.
    throw_system_error(kNoLoop, code);
  }
  std::erase_if(placeholders,
                [](const Descriptor& placeholder) { return placeholder.get() > STDERR_FILENO; });
  return placeholders;
}

uv_buf_t buffer_of(const iovec& part) {
  return {static_cast<char*>(part.iov_base), part.iov_len};
}

class UvLoop {
 public:
  UvLoop() {
    const std::vector<Descriptor> placeholders = reserve_descriptors_for_loop();
    check(::uv_loop_init(&loop_), kNoLoop);
  }
  UvLoop(const UvLoop&) = delete;
  UvLoop& operator=(const UvLoop&) = delete;
  ~UvLoop() {
    if (!is_inherited()) ::uv_loop_close(&loop_);
  }

  // A forked child shares the kernel's side of the loop with its parent, and must leave it alone.
  bool is_inherited() const { return generation_ != ForkLock::generation(); }

  uv_loop_t* get() { return &loop_; }
  void run_once() { ::uv_run(&loop_, UV_RUN_NOWAIT); }

 private:
  unsigned generation_ = ForkLock::generation();
  uv_loop_t loop_{};
};

class UvStream final : public SocketStream {
 public:
  UvStream(std::shared_ptr<UvLoop> loop, int peer, Descriptor socket)
      : SocketStream(peer, std::move(socket)), loop_(std::move(loop)) {
    check(::uv_tcp_init(loop_->get(), &handle_), "cannot make a libuv stream");
    handle_.data = this;
  }

  // libuv finishes closing a handle only in the loop's next iteration.
  ~UvStream() override {
    if (loop_->is_inherited()) return;
    copy_.close_by([this] { ::uv_close(reinterpret_cast<uv_handle_t*>(&handle_), nullptr); });
    loop_->run_once();
  }

  // libuv closes the handle's descriptor itself, so the handle gets a duplicate of the socket.
  void open() {
    Descriptor copy = Descriptor::uninherited(
        [this] { return ::fcntl(socket(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1); });
    check(copy ? ::uv_tcp_open(&handle_, copy.get()) : -errno, "cannot open a libuv stream");
    copy_ = std::move(copy);
    check(::uv_read_start(stream(), on_alloc, on_read), "cannot read a libuv stream");
  }

  // Uses uv_try_write(): a queued write would keep pointing at the buffer after a call has failed.
  std::size_t write(IoVectors from) override {
    const std::array buffers{buffer_of(from.parts[0]), buffer_of(from.parts[1])};
    // libuv has no way to pass MSG_NOSIGNAL, and the signal's disposition is the program's to
    // choose.
    sigset_t sigpipe{};
    ::sigemptyset(&sigpipe);
    ::sigaddset(&sigpipe, SIGPIPE);
    const BlockedSignals blocked(sigpipe);
    const int result = ::uv_try_write(stream(), buffers.data(), buffers.size());
    if (const timespec now{}; result == UV_EPIPE) ::sigtimedwait(&sigpipe, nullptr, &now);
    return bytes_moved(result, -result);
  }

  std::size_t read(IoVectors to) override {
    target_ = to;
    loop_->run_once();
    const std::size_t count = to.size() - std::exchange(target_, {}).size();
    return count == 0 && end_ ? bytes_moved(*end_ == UV_EOF ? 0 : -1, -*end_) : count;
  }

 private:
  uv_stream_t* stream() { return reinterpret_cast<uv_stream_t*>(&handle_); }

  // Outside read() the buffer is empty, so libuv leaves incoming data in the socket.
  static void on_alloc(uv_handle_t* handle, std::size_t /*suggested*/, uv_buf_t* buffer) {
    *buffer = buffer_of(static_cast<UvStream*>(handle->data)->target_.front());
  }

  static void on_read(uv_stream_t* stream, ssize_t result, const uv_buf_t* buffer) {
    UvStream& self = *static_cast<UvStream*>(stream->data);
    if (result >= 0) {
      self.target_.skip(static_cast<std::size_t>(result));
    } else if (result != UV_ENOBUFS || buffer->len > 0) {
      self.end_ = static_cast<int>(result);
    }
  }

  std::shared_ptr<UvLoop> loop_;
  uv_tcp_t handle_{};
  Descriptor copy_;
  IoVectors target_;
  std::optional<int> end_;  // Why no more will arrive.
};

}  // namespace

// A loop is not thread-safe, so only the traffics of the first rail share one.
OpenStream make_uv_opener() {
  std::map<int, std::shared_ptr<UvLoop>> loops{{kFirstRail, std::make_shared<UvLoop>()}};
  return [loops](LinkRequest& request) mutable {
    std::shared_ptr<UvLoop>& loop = loops[request.rail == 0 ? kFirstRail : request.traffic];
    if (!loop) loop = std::make_shared<UvLoop>();
    auto stream = std::make_unique<UvStream>(loop, request.peer, std::move(request.socket));
    stream->open();
    return stream;
  };
}

}  // namespace gloo_rocm
