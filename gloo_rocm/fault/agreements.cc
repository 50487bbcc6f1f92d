#include "gloo_rocm/fault/agreements.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/core/lineage.h"
#include "support/hash.h"

namespace gloo_rocm {

// Visits the attached groups that the same group has been shrunk to, or that group itself, each
// with its generation.
template <class Records, class Visit>
void Agreements::for_each_relative(Records& records, const std::string& path, Visit visit) {
  const std::string origin(Lineage::of(path).origin);
  const auto try_to_visit = [&](auto entry) {
    const Lineage lineage = Lineage::of(entry->first);
    if (entry->second.ranks != nullptr && lineage.origin == origin)
      visit(entry->second, lineage.generation);
  };
  if (const auto first = records.find(origin); first != records.end()) try_to_visit(first);
  const std::string prefix = Lineage::prefix_of_descendants(origin);
  for (auto entry = records.lower_bound(prefix);
       entry != records.end() && entry->first.starts_with(prefix); ++entry) {
    try_to_visit(entry);
  }
}

void Agreements::attach(const RankMap& ranks) {
  const std::uint64_t generation = Lineage::of(ranks.path()).generation;
  Record& record = records_[ranks.path()];
  for_each_relative(records_, ranks.path(), [&](Record& relative, std::uint64_t /*own*/) {
    if (generation < relative.next_generation) return;
    relative.next_generation = generation;
    relative.last_successor = ranks.path();
  });
  detached_.remove(ranks.path());
  record.ranks = &ranks;
  record.was_attached = has_started_ = true;
  record.next_generation = generation + 1;
}

// Forgetting a record is always safe, since a rank without a record does not vote.
void Agreements::detach(const std::string& path) noexcept {
  Record& record = records_.find(path)->second;
  if (record.driver) record.driver->agreement().leave();
  record.driver.reset();
  record.ranks = nullptr;
  try {
    detached_.push_back(path);
  } catch (const std::bad_alloc&) {
    records_.erase(path);
  }
  for (; detached_.size() > kRemembered; detached_.pop_front()) records_.erase(detached_.front());
}

bool Agreements::is_expected(const std::string& path) const {
  if (path.empty()) return !has_started_;
  const auto found = records_.find(path);
  if (found != records_.end() && found->second.was_attached) return false;
  bool is_next = false;
  for_each_relative(records_, path, [&](const Record& relative, std::uint64_t /*own*/) {
    is_next |=
        Lineage::of(path).generation >= relative.next_generation && path != relative.last_successor;
  });
  return is_next;
}

bool Agreements::has_group(const std::string& path) const {
  const auto found = records_.find(path);
  return (found != records_.end() && found->second.ranks != nullptr) || is_expected(path);
}

void Agreements::leave_all() {
  for (auto& [path, record] : records_) {
    if (record.driver) record.driver->agreement().leave();
  }
}

// Null for a group that this rank has forgotten, or has never had.
Agreements::Record* Agreements::find_or_expect(const std::string& path) {
  if (const auto found = records_.find(path); found != records_.end()) return &found->second;
  if (!is_expected(path)) return nullptr;
  detached_.push_back(path);
  return &records_[path];
}

AgreementDriver* Agreements::driver_of(const std::string& path, Record& record) {
  if (record.driver || record.ranks == nullptr) return record.driver.get();
  const auto own_vote = [this, path, &record](const Proposal& proposal) {
    return vote(path, &record, proposal);
  };
  const auto notify = [this, &record](const std::vector<int>& ranks, const WireWriter& notice) {
    notices_.send(*record.ranks, ranks, notice);
  };
  record.driver = std::make_unique<AgreementDriver>(notices_.loop(), *record.ranks, record.acceptor,
                                                    AgreementDriver::Hooks{own_vote, notify});
  return record.driver.get();
}

// Null unless the group is attached.
AgreementDriver* Agreements::driver_for(const Hello& hello, Record* record) {
  if (record == nullptr || record->ranks == nullptr) return nullptr;
  const auto [rank, size] = record->ranks->group();
  if (hello.from < 0 || hello.from >= size || hello.from == rank)
    throw ConnectionError("it is no other rank of the group");
  return driver_of(hello.group, *record);
}

AcceptorState Agreements::vote(const std::string& path, Record* record, const Proposal& proposal) {
  using enum AcceptorState::Standing;
  if (record == nullptr) {
    bool has_successor = false;
    for_each_relative(records_, path, [&](const Record& /*relative*/, std::uint64_t generation) {
      has_successor |= generation > Lineage::of(path).generation;
    });
    return {has_successor ? superseded : forgotten};
  }
  const std::uint64_t agreement = fnv1a(path);
  if (monitor_ != nullptr && proposal.ballot > 0 && !monitor_->announce_vote(agreement))
    return {abstains};
  record->acceptor.consider(proposal);
  AcceptorState state = record->acceptor;
  const bool has_left = monitor_ != nullptr && monitor_->has_left();
  state.standing = has_group(path) && !has_left ? present : withdrawn;
  if (monitor_ == nullptr) return state;
  state.lost = monitor_->detector().lost(agreement);
  state.lost_without_vote = monitor_->detector().lost_without_vote(agreement);
  return state;
}

std::vector<int> Agreements::agree(EventLoop::Lock& lock, const std::string& path,
                                   Patience patience) {
  return driver_of(path, records_.at(path))->agree(lock, std::move(patience));
}

RollCall& Agreements::roll_call(const std::string& path, const std::string& name) {
  return records_.at(path).roll_calls[name];
}

void Agreements::on_notice(const Hello& hello, Topic topic, WireReader& body) {
  Record* record = find_or_expect(hello.group);
  AgreementDriver* driver = driver_for(hello, record);
  if (topic == Topic::decision && record != nullptr) {
    const bool is_relayed = body.get<bool>();
    const Proposal decision = Proposal::read(body);
    driver ? driver->agreement().on_decision(decision, is_relayed)
           : record->acceptor.learn(decision);
  }
  if (driver == nullptr) return;
  if (topic == Topic::news) driver->agreement().on_news_of(hello.from, Clock::now());
  if (topic == Topic::no_quorum)
    driver->agreement().on_failure(QuorumFailure::read(body), Clock::now());
}

void Agreements::on_query(const Hello& hello, Topic topic, WireReader& request, WireWriter& reply) {
  Record* record = find_or_expect(hello.group);
  if (topic == Topic::roll_call) {
    const std::string name = request.get_string();
    const bool is_known = record != nullptr && record->roll_calls.contains(name);
    return (is_known ? record->roll_calls.at(name) : RollCall()).write(reply);
  }
  const AgreementRequest asked = AgreementRequest::read(request);
  AgreementDriver* driver = driver_for(hello, record);
  (driver ? driver->agreement().on_request(hello.from, asked, Clock::now())
          : vote(hello.group, record, asked.proposal))
      .write(reply);
}

void Agreements::on_death(int job_rank) {
  for (auto& [path, record] : records_) {
    const std::optional<int> rank = record.driver ? record.ranks->rank_of(job_rank) : std::nullopt;
    if (rank) record.driver->agreement().on_news_of(*rank, Clock::now());
  }
}

}  // namespace gloo_rocm
