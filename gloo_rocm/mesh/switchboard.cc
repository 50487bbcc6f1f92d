#include "gloo_rocm/mesh/switchboard.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <utility>

#include "gloo_rocm/mesh/liaison.h"
#include "support/host.h"
#include "support/names.h"
#include "support/text.h"
#include "support/thread.h"

namespace gloo_rocm {
namespace {

Member this_process() {
  return {host_name(), host_identity(), ::getpid(), {}, {}, {}, false};
}

// The settings that all ranks must share.
std::string terms_of(const Settings& settings) {
  const Credentials& credentials = settings.credentials;
  return concat("transport=", name_of(settings.transport),
                ", ordered=", settings.ordered ? "true" : "false", " and ",
                credentials.has_certificate() ? "a certificate"
                : credentials.is_empty()      ? "no secret or certificate"
                                              : "a secret");
}

}  // namespace

class Switchboard::Porter final : public Errand {
 public:
  Porter(Switchboard& switchboard, Token token)
      : Errand(switchboard.thread()), switchboard_(switchboard), token_(std::move(token)) {}

  void advance() noexcept override {
    if (rest_ && !rest_->has_passed()) return;
    rest_.reset();
    try {
      while (std::optional<Visitor> visitor = switchboard_.doorway_->next(token_))
        switchboard_.dispatch(std::move(*visitor));
    } catch (const std::exception&) {
      // Nobody can tell which group the visitor was for, and it would wait in vain.
      for (const auto& [path, liaison] : switchboard_.groups_)
        liaison->conclude(std::current_exception());
      rest();  // That visitor is still at the door.
    }
  }

  void rest() { rest_ = Deadline::after(std::chrono::seconds(1)); }

  Deadline watch(std::vector<pollfd>& events) const override {
    if (!rest_) switchboard_.doorway_->watch(events);
    return rest_.value_or(Deadline::never());
  }

 private:
  Switchboard& switchboard_;
  Token token_;
  std::optional<Deadline> rest_;
};

// Settings that need what was not built in have been refused already.
Switchboard::Switchboard(const Settings& settings) : transport_(settings.transport) {
  if constexpr (GLOO_ROCM_HAS_TLS) {
    if (!settings.credentials.is_empty()) tls_ = Tls::load(settings.credentials);
  }
  thread_ = per_process<ServiceThread>();
}

Switchboard::~Switchboard() {
  ServiceThread::Lock lock = thread_->lock();
  porter_.reset();
  thread_->settle(lock);
}

Directory Switchboard::alone() {
  return {{{}, {this_process()}}, 0};
}

Directory Switchboard::assemble(const Settings& settings, const MeetingPlace& place) {
  const Applicant self{settings.rank, settings.size, prepare(settings), terms_of(settings),
                       Seal(settings.credentials.secret)};
  Directory directory(settings.rank == 0
                          ? receive_applicants(self, place, *doorway_, settings.timeout)
                          : apply_to_rank_0(self, place, *doorway_, settings.timeout),
                      settings.rank);
  for (int rank = 1; transport_ == Transport::shm && rank < settings.size; ++rank) {
    if (directory.can_share_memory(0, rank)) continue;
    throw Failure(
        Failure::Kind::mismatch,
        concat("the transport is shm, but ", directory.name(0), " and ", directory.name(rank),
               " are on different hosts or in different network namespaces"));
  }
  return directory;
}

// Opens this rank's side of everything, and returns what the others need to know about it.
Member Switchboard::prepare(const Settings& settings) {
  Member self = this_process();
  restore_reserve();
  doorway_.emplace(settings.listening, settings.rank, settings.size);
  self.endpoints = doorway_->endpoints();
  self.advertised = doorway_->advertised();
  if (transport_ != Transport::automatic && transport_ != Transport::shm) return self;
  try {
    const Segment trial(Segment::create(settings.size), settings.size);
    self.local_name = doorway_->listen_locally();
  } catch (const Error&) {
    // Some sandboxes forbid shared memory. Sockets do the same work.
    if (transport_ == Transport::shm) throw;
  }
  return self;
}

void Switchboard::free_reserve() {
  reserve_ = {};
  if (porter_) porter_->rest();
}

void Switchboard::restore_reserve() {
  for (Descriptor& spare : reserve_) {
    if (!spare) spare = Descriptor(::eventfd(0, EFD_CLOEXEC));
  }
}

void Switchboard::connect(Liaison& liaison) {
  if (doorway_ && !porter_) porter_ = std::make_unique<Porter>(*this, liaison.directory().token());
  groups_[liaison.directory().path()] = &liaison;
}

void Switchboard::disconnect(const Liaison& liaison) {
  groups_.erase(liaison.directory().path());
}

void Switchboard::dispatch(Visitor visitor) try {
  if (visitor.greeting.purpose != Purpose::link && visitor.greeting.purpose != Purpose::notice)
    return;
  WireReader body(std::move(visitor.greeting.body));
  const auto found = groups_.find(body.get_string());
  if (found == groups_.end()) return;
  Liaison& liaison = *found->second;
  const Group group = liaison.directory().group();
  const int sender = body.get<int>();
  if (sender < 0 || sender >= group.size || sender == group.rank) return;
  if (visitor.greeting.purpose == Purpose::notice) {
    liaison.conclude(std::make_exception_ptr(Failure::read(body, sender)));
  } else if (const auto traffic = body.get<Traffic>(); traffic <= Traffic::messages) {
    liaison.admit(traffic, sender, std::move(visitor.socket));
  }
} catch (const ConnectionError&) {
  return;  // The body was cut short.
}

}  // namespace gloo_rocm
