// A newcomer's side of growing a group: it gets a ticket, and starts the larger group with the
// members. If that fails for another rank's sake, it asks for a new ticket.

#include <optional>
#include <utility>

#include "gloo_rocm/larger_group.h"
#include "rendezvous/newcomers.h"
#include "support/log.h"
#include "support/thread.h"

namespace gloo_rocm::detail {
namespace {

constexpr const char* kContext = "join failed";

// Returns null, and says why in `problem`, if another attempt may succeed.
std::unique_ptr<CommunicatorImpl> use_ticket(const Ticket& ticket, Settings settings,
                                             const Meeting& meeting, std::string& problem) try {
  settings.rank = ticket.rank;
  settings.size = ticket.size;
  settings.job_for_newcomers = ticket.job;
  std::vector<int>& global_ranks = settings.label.global_ranks;
  global_ranks.insert(global_ranks.begin(), ticket.rank, GroupLabel::kUnknown);
  if (settings.trace) settings.trace = settings.trace->for_rank(settings.traced_rank());
  LargerGroup larger(std::move(settings), meeting, ticket.members);
  try {
    larger.start({ticket.unique_id});
  } catch (const RemoteError& error) {
    error.raise(could_not_start(ticket.rank, ticket.size));
  }
  larger.confirm();
  return larger.take();
} catch (const PeerError& error) {
  problem = error.what();
  return nullptr;
} catch (const TimeoutError& error) {
  problem = error.what();
  return nullptr;
}

std::unique_ptr<CommunicatorImpl> join_in(Store& store, const Settings& settings,
                                          const Meeting& meeting, Deadline deadline) {
  const std::shared_ptr<EventLoop> loop = per_process<EventLoop>();
  Participant self = meeting.participant(settings);
  self.info = PeerInfo::of_this_process();
  self.job = settings.job_for_newcomers;
  Applicant applicant(store, self, deadline);
  std::string problem;
  while (const std::optional<Ticket> ticket = applicant.await_ticket()) {
    if (auto joined = use_ticket(*ticket, settings, meeting, problem)) return joined;
    log(LogLevel::info, "a newcomer tries again: ", problem);
  }
  throw TimeoutError(
      concat("after ", describe(settings.timeout), ", ",
             problem.empty() ? applicant.problem() : "the last attempt has failed: " + problem));
}

}  // namespace

std::unique_ptr<CommunicatorImpl> CommunicatorImpl::join(const Options& options, Store* store) {
  Settings settings = with_credentials_loaded(resolve_settings_of_newcomer(options));
  if (store == nullptr) settings.store = resolve_store(options);
  const Meeting meeting = Meeting::for_newcomers(settings, settings.store);
  const Deadline deadline = Deadline::after(settings.timeout);
  try {
    std::unique_ptr<Store> opened;
    if (store == nullptr)
      opened = open_store(*settings.store, /*rank=*/1, settings.timeout,
                          {meeting.key, settings.job_for_newcomers});
    std::unique_ptr<CommunicatorImpl> joined =
        join_in(opened ? *opened : *store, settings, meeting, deadline);
    log(LogLevel::info, joined->connections().ranks().own_name(), " has joined a group of ",
        joined->group_.size);
    return joined;
  } catch (const InvalidArgument&) {
    throw;
  } catch (const std::exception&) {
    std::rethrow_exception(as_public(std::current_exception(), kContext));
  }
}

}  // namespace gloo_rocm::detail
