#include "compat/transport_context.h"

#include <utility>

#include "compat/collectives.h"
#include "compat/device.h"
#include "gloo/compat/deadline.h"

namespace gloo::compat {

TransportContext::TransportContext(const gloo_rocm::Options& options,
                                   std::shared_ptr<transport::Device> device,
                                   BootstrapCallbacks callbacks, bool is_deferred)
    : transport::Context(*options.rank, *options.size), device_(std::move(device)), pairs_(size) {
  for (int peer = 0; peer < size; ++peer) {
    if (peer != rank) pairs_[peer] = make_pair_with(*this, peer);
  }
  bootstrap_.emplace(options, std::move(callbacks), is_deferred);
  if (!is_deferred) await_communicators();
}

void TransportContext::await_communicators() {
  if (has_started_) return;
  const std::lock_guard lock(bootstrap_mutex_);
  if (bootstrap_) {
    try {
      communicators_->open(bootstrap_->finish());
      has_started_ = true;
    } catch (const IoException&) {
      bootstrap_error_ = std::current_exception();
    }
    bootstrap_.reset();
  }
  if (has_started_) return;
  bootstrap_error_ ? std::rethrow_exception(bootstrap_error_) : throw IoException(kIsClosed);
}

std::unique_ptr<transport::Pair>& TransportContext::getPair(int peer) {
  GLOO_ENFORCE(peer >= 0 && peer < size, "There is no rank ", peer, " in a group of ", size, ".");
  return pairs_[peer];
}

std::unique_ptr<transport::UnboundBuffer> TransportContext::createUnboundBuffer(void* ptr,
                                                                                std::size_t bytes) {
  return make_unbound_buffer(shared_from_this(), ptr, bytes);
}

// Unless all ranks refuse the call, the next one with its tag fails.
void TransportContext::count_refusal(const Request& collective) noexcept try {
  await_communicators();
  communicators_->use([&](Communicators& both) { both.main.skip_collective(tag_of(collective)); });
} catch (const std::exception&) {
  return;  // There will be no next call.
}

void TransportContext::run(const Request& collective) {
  try {
    check(collective, rank, size);
  } catch (const EnforceNotMet&) {
    count_refusal(collective);
    throw;
  }
  await_communicators();
  const auto fail = [&](const char* cause) {
    return communicators_->fail(MakeString(describe(collective), " failed: ", cause));
  };
  const auto start = std::chrono::steady_clock::now();
  try {
    communicators_->use_blocking([&](Communicators& both) { perform(both.main, collective); });
  } catch (const gloo_rocm::InvalidArgument& error) {
    throw EnforceNotMet(__FILE__, __LINE__, "the arguments are valid", error.what());
  } catch (const gloo_rocm::TimeoutError& error) {
    // Before the call's own timeout, the error has been passed on by another rank.
    const auto age = std::chrono::steady_clock::now() - start;
    if (std::chrono::ceil<std::chrono::milliseconds>(age) < unlimited_if_zero(collective.timeout))
      throw fail(error.what());
    throw communicators_->time_out(collective.timeout, describe(collective), error.what());
  } catch (const std::exception& error) {
    throw fail(error.what());
  } catch (...) {
    throw fail("the reduce function threw what is not a std::exception");
  }
}

std::chrono::milliseconds TransportContext::drain_timeout() const {
  return getTimeout() == kNoTimeout ? std::chrono::seconds(30) : getTimeout();
}

void TransportContext::close() {
  const std::lock_guard lock(bootstrap_mutex_);
  bootstrap_.reset();
  communicators_->close();
}

std::shared_ptr<transport::Context> connect(int rank, int size, std::chrono::milliseconds timeout,
                                            const std::shared_ptr<transport::Device>& device,
                                            BootstrapCallbacks callbacks) {
  const auto* own = dynamic_cast<const Device*>(device.get());
  GLOO_ENFORCE(own != nullptr, "The device is null, or is not from CreateDevice.");
  gloo_rocm::Options options = own->options();
  options.rank = rank;
  options.size = size;
  options.timeout = unlimited_if_zero(timeout);
  const bool is_deferred = own->is_lazy() && callbacks.may_be_deferred;
  auto context =
      std::make_shared<TransportContext>(options, device, std::move(callbacks), is_deferred);
  context->setTimeout(timeout);
  return context;
}

std::shared_ptr<transport::Context> connect_alone() {
  return std::make_shared<TransportContext>(gloo_rocm::Options{.rank = 0, .size = 1}, nullptr,
                                            BootstrapCallbacks{},
                                            /*is_deferred=*/false);
}

}  // namespace gloo::compat
