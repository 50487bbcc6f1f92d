#include "gloo_rocm/status/server.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "support/host.h"
#include "support/log.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

// Further clients wait in the kernel's queue, so that they cannot take the job's descriptors.
constexpr std::size_t kMostClients = 4;

constexpr auto kPatience = 10s;
constexpr auto kPauseAfterError = 1s;
constexpr std::size_t kLongestRequest = 16 << 20;

std::string key_of(const RankMap& ranks) {
  return job_id_of(ranks) + ranks.path();
}

RankReport own_report(const StatusServer::Member& member) {
  constexpr std::size_t kLongestError = 4096;
  RankReport report = member.counters.report(member.errors.recorder().read());
  try {
    if (const std::exception_ptr& cause = member.errors.health().error.cause)
      std::rethrow_exception(cause);
  } catch (const std::exception& error) {
    RankStatus& status = report.status;
    status.error = explain(error).substr(0, kLongestError);
    // The flight recorder keeps the call that has failed as if it went on.
    if (!status.call.empty()) status.last_call = std::exchange(status.call, {});
    status.time_in_call = {};
  }
  return report;
}

}  // namespace

StatusServer::StatusServer() : Handler(*per_process<EventLoop>()) {
  try {
    socket_ = listen_on(Endpoint::local(concat(kStatusSocketPrefix, random_hex(8))));
  } catch (const Error& error) {
    log(LogLevel::info, "this process cannot be asked for its status: ", error.what());
  }
}

void StatusServer::add(const Member& member) {
  members_.emplace(&member.counters, member);
  remove_job(member.settings);
}

// A rank that does not come to one group's call is often waiting in another group's. If ranks are
// threads, only the groups of one job are known to be the same rank's.
RankReport StatusServer::report_of(const Counters& counters) const {
  const Member& member = members_.at(&counters);
  RankReport report = own_report(member);
  RankStatus& status = report.status;
  const bool is_in_call = !status.call.empty();
  const bool has_own_process = member.errors.ranks().ranks_in_this_process() == 1;
  for (const Member& other : std::views::values(members_)) {
    if (&other == &member || (!has_own_process && &other.settings != &member.settings)) continue;
    const auto [elsewhere, waits] = own_report(other);
    report.recent.in_other_groups.anywhere += waits.for_any.anywhere;
    report.recent.in_other_groups.at_start += waits.for_any.at_start;
    if (is_in_call || elsewhere.call.empty() || elsewhere.time_in_call < status.time_in_call)
      continue;
    status.call = concat(elsewhere.call, " of ", other.errors.ranks().title());
    status.time_in_call = elsewhere.time_in_call;
    status.last_call.clear();
  }
  return report;
}

Survey::Config StatusServer::survey_of(const Counters& counters,
                                       std::chrono::milliseconds timeout) const {
  const Member& member = members_.at(&counters);
  return {member.errors.ranks(), member.settings.job.name(), report_of(counters), timeout};
}

Greeting StatusServer::greeting() const {
  Greeting greeting;
  for (const Member& member : std::views::values(members_))
    greeting.groups.push_back(key_of(member.errors.ranks()));
  for (const auto& [settings, since] : starting_) {
    const auto waited = std::chrono::floor<std::chrono::seconds>(RealClock::now() - since);
    greeting.starting.push_back(concat("has been waiting for ", describe(waited), " for ",
                                       settings->job.describe(), " to start, as rank ",
                                       settings->rank, " of ", settings->size));
  }
  return greeting;
}

bool StatusServer::is_accepting() const {
  return socket_ && !end_of_pause_ && clients_.size() < kMostClients;
}

// One client in each pass, so that a flood holds up nothing else on the loop.
void StatusServer::accept() {
  if (!is_ready(socket_.get(), POLLIN)) return;
  Connection connection(accept_waiting(socket_.get()));
  if (!connection || !own_users_process_at(connection.socket())) return;
  WireWriter writer;
  greeting().write(writer);
  connection.send(writer.bytes());
  clients_.push_back({std::move(connection), Deadline::after(kPatience)});
}

void StatusServer::advance() noexcept {
  clients_.remove_if([this](Client& client) {
    try {
      return !serve(client);
    } catch (const std::exception&) {
      return true;  // It has left, or this process lacks the descriptors for a survey.
    }
  });
  if (end_of_pause_ && end_of_pause_->has_passed()) end_of_pause_.reset();
  try {
    if (is_accepting()) accept();
  } catch (const std::exception&) {
    end_of_pause_ = Deadline::after(kPauseAfterError);
  }
}

// Returns false once the server is done with the client. Its groups are surveyed one at a time.
bool StatusServer::serve(Client& client) {
  // After the request, this only finds out whether the client has left.
  if (auto message = client.connection.receive(client.request ? 0 : kLongestRequest))
    client.request = StatusRequest::read(*message);
  if (client.survey && client.survey->is_done()) {
    client.silent_processes = client.survey->silent_processes();
    WireWriter writer;
    write_group(writer.put(true), std::exchange(client.survey, nullptr)->take_status());
    client.connection.send(writer.bytes());
    client.expiry = Deadline::after(kPatience);
  }
  while (client.request && !client.survey && client.answered < client.request->groups.size())
    start_survey(client);
  return client.survey || !client.expiry.has_passed();
}

void StatusServer::start_survey(Client& client) {
  const std::string& key = client.request->groups[client.answered++];
  const auto member = std::ranges::find(
      members_, key, [](const auto& entry) { return key_of(entry.second.errors.ranks()); });
  if (member == members_.end()) return client.connection.send(WireWriter().put(false).bytes());
  Survey::Config config = survey_of(*member->first, client.request->timeout);
  config.silent_processes = client.silent_processes;
  config.on_done = [this] { wake(); };
  client.survey = std::make_unique<Survey>(loop(), std::move(config));
}

Deadline StatusServer::watch(std::vector<pollfd>& events) const {
  if (is_accepting()) events.push_back({socket_.get(), POLLIN, 0});
  Deadline due = end_of_pause_.value_or(Deadline::never());
  for (const Client& client : clients_) {
    client.connection.watch(events);
    if (!client.survey) due = std::min(due, client.expiry);
  }
  return due;
}

}  // namespace gloo_rocm
