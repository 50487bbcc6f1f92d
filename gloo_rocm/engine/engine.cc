#include "gloo_rocm/engine/engine.h"

#include <algorithm>

#include "support/names.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;
using namespace std::chrono_literals;

// The names of the algorithms that could have served a request.
std::string alternatives(const Request& request) {
  std::vector<std::string_view> names;
  for (const Recipe& recipe : recipes()) {
    if (recipe.collective == request.collective &&
        (recipe.is_ordered || !request.must_be_ordered)) {
      names.push_back(name_of(recipe.algorithm));
    }
  }
  return join(names, ", ");
}

const Recipe& recipe_for(const Request& request, Algorithm algorithm) {
  const Recipe* recipe = find_recipe(request.collective, algorithm);
  if (recipe != nullptr && (recipe->is_ordered || !request.must_be_ordered)) return *recipe;
  const char* why =
      recipe == nullptr
          ? " does not apply"
          : " rounds partial results, which an average and the setting `ordered` forbid";
  throw InvalidArgument(concat(name_of(request.collective), ": the algorithm ", name_of(algorithm),
                               why, "; use one of ", alternatives(request)));
}

}  // namespace

void Engine::run(const Signature& signature, const ConstBuffer& input, const Buffer& output,
                 Workspace* device, milliseconds timeout) {
  if (failure_) std::rethrow_exception(failure_);
  if (job_.schedule == nullptr || signature != call_.signature) choose(signature);
  job_.input = &input;
  job_.output = &output;
  try {
    if (device == nullptr) {
      drive(host_executor_, host_, timeout);
    } else {
      drive(device_executor_, *device, timeout);
    }
  } catch (const std::exception&) {
    try {
      report();
    } catch (const std::exception&) {
      failure_ = std::current_exception();
      if (device != nullptr) device->abandon();
      throw;
    }
  }
}

void Engine::choose(const Signature& signature) {
  const Request request{
      .collective = signature.collective,
      .bytes = signature.count * size_of(signature.type),
      // A partial sum in the element's own type could overflow where the average does not.
      .must_be_ordered = is_always_ordered_ || signature.op == ReduceOp::average,
      .is_on_device = signature.memory == Memory::device};
  const Topology& topology = mesh_->topology();
  const Algorithm algorithm = signature.algorithm == Algorithm::automatic
                                  ? choose_algorithm(request, topology)
                                  : signature.algorithm;
  const Recipe& recipe = recipe_for(request, algorithm);

  const std::tuple key{signature.collective, algorithm, int{signature.root}};
  auto found = schedules_.find(key);
  if (found == schedules_.end()) {
    const Plan plan = recipe.build(mesh_->group(), signature.root);
    found = schedules_.emplace(key, make_schedule(plan, *mesh_)).first;
  }
  job_.schedule = &found->second;
  job_.tiling = choose_tiling(request, topology, job_.schedule->shape);
  job_.op = signature.op;
  call_.signature = signature;
  algorithm_ = algorithm;
}

template <class Space>
void Engine::drive(Executor<Space>& executor, Space& space, milliseconds timeout) {
  executor.begin(job_, call_.label(), space);
  Patience patience(mesh_->is_crowded());
  for (Progress progress = executor.advance(); progress != Progress::done;) {
    if (progress == Progress::some) patience.reset();
    // Waking costs a fence, which would add to the latency of a call of one step.
    if (!patience.is_fresh() || job_.tiling.lanes() > 1) wake_peers();
    const bool goes_on = progress == Progress::some || patience.pause();
    progress = goes_on ? executor.advance() : sleep(executor, patience, timeout);
  }
  wake_peers();
}

void Engine::wake_peers() {
  for (Links* links : mesh_->all_links()) links->wake_peers();
}

template <class Space>
Progress Engine::sleep(Executor<Space>& executor, const Patience& patience, milliseconds timeout) {
  const Clock::duration waited = patience.waited();
  const milliseconds left = timeout - std::chrono::floor<milliseconds>(waited);

  events_.clear();
  mesh_->watch_notices(events_);
  const std::size_t notices = events_.size();
  executor.for_each_pending(
      [&](const Schedule::Send& send) { send.links->watch_send(send.peers, events_); },
      [&](const Schedule::Receive& receive) {
        receive.links->watch_receive(receive.peer, events_);
      });

  // What happened before the watches were set wakes nobody, so look once more.
  const Progress progress = executor.advance();
  if (progress == Progress::none) {
    Deadline deadline = Deadline::after(left);
    if (executor.awaits_workspace())
      deadline = deadline.at_most(std::min<Clock::duration>(waited / 16, 1ms));
    wait_for(events_, deadline);
  }
  for (Links* links : mesh_->all_links()) links->unwatch(events_);

  const auto has_happened = [](const pollfd& event) { return event.revents != 0; };
  if (std::any_of(events_.begin(), events_.begin() + notices, has_happened)) mesh_->check_notices();
  if (progress == Progress::none && left <= 0ms) throw overdue(executor, timeout);
  return progress;
}

template <class Space>
Failure Engine::overdue(const Executor<Space>& executor, milliseconds timeout) const {
  std::vector<int> silent;
  std::vector<int> deaf;
  executor.for_each_pending(
      [&](const Schedule::Send& send) {
        for (const int peer : send.links->holding_up(send.peers)) deaf.push_back(peer);
      },
      [&](const Schedule::Receive& receive) { silent.push_back(receive.peer); });
  std::vector<int>& late = silent.empty() ? deaf : silent;
  std::sort(late.begin(), late.end());
  late.erase(std::unique(late.begin(), late.end()), late.end());

  const std::string whom = late.empty()       ? "its GPU, where earlier work may still be running"
                           : late.size() == 1 ? mesh_->name(late.front())
                                              : describe_ranks(late);
  return {Failure::Kind::timeout, concat("rank ", group().rank, " waited ", describe(timeout),
                                         " in call #", call_.sequence, " for ", whom)};
}

void Engine::report() {
  const std::string context = concat(describe(call_), " failed on rank ", group().rank);
  try {
    try {
      throw;
    } catch (const LinkError& error) {
      mesh_->blame(error);
    } catch (const WrongLabel& error) {
      const Call theirs = Call::of(error.label);
      throw Failure(
          Failure::Kind::mismatch,
          concat("ranks disagree: ", mesh_->name(group().rank), " called ", describe(call_),
                 ", but ", mesh_->name(error.peer), " called ", describe(theirs),
                 theirs.sequence == call_.sequence ? "" : "; calls that were refused count too"));
    }
  } catch (const Failure& failure) {
    mesh_->announce(failure);
    failure.raise(context);
  } catch (const DeviceError& error) {
    mesh_->announce_own(error);
    throw DeviceError(concat(context, ": ", error.what()));
  } catch (const std::exception& error) {
    mesh_->announce_own(error);
    throw Error(concat(context, ": ", error.what()));
  }
}

}  // namespace gloo_rocm
