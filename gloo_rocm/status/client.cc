#include "gloo_rocm/status/client.h"

#include <algorithm>
#include <list>
#include <set>
#include <tuple>
#include <utility>

#include "control/connection.h"
#include "gloo_rocm/status/protocol.h"
#include "support/host.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

// A process gets this long beyond a survey's own timeout.
constexpr std::chrono::seconds kTimeToReply{5};

constexpr std::size_t kLongestReply = 1 << 30;

// All processes are asked at once, since any of them may be stopped. The first to name a group
// surveys that group.
class Inquiry {
 public:
  explicit Inquiry(std::chrono::milliseconds timeout) : timeout_(timeout) {
    const std::vector<std::string> names = Endpoint::list_local(kStatusSocketPrefix);
    for (const std::string& name : std::set(names.begin(), names.end())) connect(name);
  }

  tools::RunningJobs run() && {
    while (!processes_.empty()) {
      std::vector<pollfd> events;
      for (const Process& process : processes_) process.connection.watch(events);
      wait_for(events, std::ranges::min_element(processes_, {}, &Process::deadline)->deadline);
      processes_.remove_if([this](Process& process) { return !hear(process); });
    }
    note_silent_processes();
    std::ranges::sort(jobs_.groups, {}, [](const GroupStatus& group) {
      return std::tuple(-std::ssize(group.ranks), group.name, group.job_id);
    });
    return std::move(jobs_);
  }

 private:
  struct Process {
    int pid;
    Connection connection;
    Deadline deadline;
    std::optional<std::size_t> replies_left{};  // Set once it has greeted.
  };

  void connect(const std::string& name) try {
    Connection connection(start_connecting(Endpoint::local(concat(kStatusSocketPrefix, name))));
    if (const std::optional<int> pid = own_users_process_at(connection.socket()))
      processes_.push_back({*pid, std::move(connection), Deadline::after(timeout_)});
  } catch (const ConnectionError&) {
    return;  // It has ended since it was listed.
  }

  void note(int pid, const std::string& predicate) {
    jobs_.findings.push_back(concat("process ", pid, " ", predicate));
  }

  // Returns whether more is to come from the process.
  bool hear(Process& process) try {
    while (std::optional<WireReader> message = process.connection.receive(kLongestReply)) {
      process.replies_left ? on_reply(process, *message) : on_greeting(process, *message);
      if (process.replies_left == 0) return false;
      process.deadline = Deadline::after(timeout_ + kTimeToReply);
    }
    if (!process.deadline.has_passed()) return true;
    process.replies_left ? note(process.pid, "has stopped answering")
                         : silent_.push_back(process.pid);
    return false;
  } catch (const ConnectionError& error) {
    note(process.pid, concat("could not be asked: ", error.what()));
    return false;
  }

  void on_greeting(Process& process, WireReader& message) {
    const Greeting greeting = Greeting::read(message);
    for (const std::string& predicate : greeting.starting) note(process.pid, predicate);
    StatusRequest request{timeout_};
    std::ranges::copy_if(greeting.groups, std::back_inserter(request.groups),
                         [this](const std::string& key) { return surveyed_.insert(key).second; });
    process.replies_left = request.groups.size();
    WireWriter writer;
    request.write(writer);
    process.connection.send(writer.bytes());
  }

  void on_reply(Process& process, WireReader& message) {
    --*process.replies_left;
    if (message.get<bool>()) jobs_.groups.push_back(read_group(message));
  }

  // A process that another rank has surveyed is among that group's findings already.
  void note_silent_processes() {
    const std::string host = host_name();
    for (const GroupStatus& group : jobs_.groups) {
      for (const RankStatus& rank : group.ranks) {
        if (rank.host == host) std::erase(silent_, rank.pid);
      }
    }
    for (const int pid : silent_)
      note(pid, "does not answer, so it is stopped; ask on another host of its job");
  }

  const std::chrono::milliseconds timeout_;
  std::list<Process> processes_;
  std::set<std::string> surveyed_;
  std::vector<int> silent_;
  tools::RunningJobs jobs_;
};

}  // namespace

tools::RunningJobs ask_status_servers(std::chrono::milliseconds timeout) {
  return Inquiry(timeout).run();
}

}  // namespace gloo_rocm
