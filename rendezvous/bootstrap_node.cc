#include "rendezvous/bootstrap_node.h"

#include <algorithm>
#include <utility>

namespace gloo_rocm {
namespace {

constexpr std::size_t kMostHalfwayIn = 8;
constexpr std::chrono::seconds kTimeToConfirm(1);

}  // namespace

// A rank that has the peer table already may connect for another purpose. It waits for the job.
Listener::Admission BootstrapNode::screen(const Hello& hello, const std::exception_ptr& shortage) {
  if (hello.purpose != Purpose::join) return Listener::Admission::defer;
  if (shortage) fail(shortage);
  return Listener::Admission::accept;
}

bool BootstrapNode::has_room(std::size_t pending) const {
  return pending + std::ranges::count_if(children_, &Child::is_redirected) < kMostHalfwayIn;
}

void BootstrapNode::on_connection(const Hello& hello, Connection& connection) try {
  wake();
  ++joins_;
  Child& child = children_.emplace_back(Child{hello.from, std::move(connection)});
  answer_ ? child.connection.send(*answer_) : on_join(hello, child);
} catch (const std::exception&) {
  fail(std::current_exception());
}

void BootstrapNode::advance() noexcept {
  try {
    for (Child& child : children_) read_reports(child);
    if (!answer_) step();
  } catch (const std::exception&) {
    fail(std::current_exception());
  }
  const auto is_over = [this](Child& child) {
    return !child.connection || (answer_ && child.connection.flush());
  };
  children_.remove_if(is_over);
  listener_.wake();  // There may be room again.
}

void BootstrapNode::read_reports(Child& child) try {
  while (!answer_ && child.connection) {
    std::optional<WireReader> message = child.connection.receive(Report::kLongest);
    if (!message) return;
    on_report(child, Report::decode(std::move(*message)));
  }
} catch (const ConnectionError&) {
  child.connection = {};
  on_report(child, {Report::Kind::died, child.rank});
}

Deadline BootstrapNode::watch(std::vector<pollfd>& events) const {
  for (const Child& child : children_) child.connection.watch(events, /*is_receiving=*/!answer_);
  return Deadline::never();
}

void BootstrapNode::answer(std::string message) {
  answer_ = std::move(message);
  wake();
  for (Child& child : children_) {
    if (child.connection) child.connection.send(*answer_);
  }
}

void BootstrapNode::fail(const std::exception_ptr& error) noexcept try {
  if (answer_) return;
  error_ = error;
  try {
    std::rethrow_exception(error);
  } catch (const RemoteError& remote) {
    answer(encode_error(remote, self_.rank));
  } catch (const std::exception& own) {
    const Report report{Report::Kind::failed, self_.rank, explain(own)};
    on_own_error(report);
    answer(encode_error(report.as_error(self_.info), self_.rank));
  }
} catch (...) {
  // Without memory for an answer, the children find out that this rank has gone.
  children_.clear();
  answer_.emplace();
  wake();
}

void BootstrapNode::flush_answer(EventLoop::Lock& lock, Deadline deadline) {
  listener_.wait(lock, deadline.at_most(kTimeToConfirm), [this] { return unconfirmed().empty(); });
  wait(lock, deadline, [this] { return children_.empty(); });
}

std::vector<Hello> BootstrapNode::unconfirmed() const {
  std::vector<Hello> hellos;
  listener_.for_each_unconfirmed(
      Purpose::join, [&](const Hello& hello, Connection& /*unused*/) { hellos.push_back(hello); });
  return hellos;
}

}  // namespace gloo_rocm
