#include "gloo_rocm/mesh/survey.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace gloo_rocm {
namespace {

constexpr std::size_t kQueriesAtOnce = 16;

}  // namespace

std::vector<Reply> Survey::advance() {
  std::vector<Reply> replies;
  const auto is_answered = [&replies](Query& query) {
    std::optional<Reply> reply = hear(query);
    if (reply) replies.push_back(std::move(*reply));
    return reply.has_value();
  };
  queries_.remove_if(is_answered);
  while (!unasked_.empty() && queries_.size() < kQueriesAtOnce && begin_next()) {
    if (is_answered(queries_.back())) queries_.pop_back();
  }
  return replies;
}

// False if it lacks a descriptor, and another query is going to free one.
bool Survey::begin_next() try {
  const int rank = unasked_.front();
  const Greeting greeting = directory_.greeting(Purpose::query, rank, question_);
  queries_.push_back(
      {rank, greeting, Visit(directory_.routes_to(rank), greeting), Deadline::after(kPatience)});
  unasked_.pop_front();
  return true;
} catch (const Error&) {
  if (queries_.empty()) throw;
  return false;
}

std::optional<Reply> Survey::hear(Query& query) {
  try {
    if (!query.socket) query.socket = query.visit.pursue(Deadline::passed());
    if (query.socket && query.reply.collect(query.socket.get()))
      return Reply{query.rank, Reply::Kind::answered,
                   open_reply(query.greeting, query.reply.take())};
    if (!query.deadline.has_passed()) return std::nullopt;
  } catch (const ConnectionError&) {
    // No route is left, or the reply has been cut short.
  }
  return Reply{query.rank, query.visit.was_refused() ? Reply::Kind::refused : Reply::Kind::silent};
}

Deadline Survey::watch(std::vector<pollfd>& events) const {
  Deadline due = queries_.empty() && !unasked_.empty() ? Deadline::passed() : Deadline::never();
  for (const Query& query : queries_) {
    due = std::min(
        due, query.socket ? query.deadline : std::min(query.deadline, query.visit.watch(events)));
    if (query.socket) events.push_back({query.socket.get(), POLLIN, 0});
  }
  return due;
}

std::vector<Reply> Survey::finish() {
  std::vector<Reply> all;
  while (!is_over()) {
    std::vector<pollfd> events;
    const Deadline due = watch(events);
    wait_for(events, due);
    std::ranges::move(advance(), std::back_inserter(all));
  }
  return all;
}

}  // namespace gloo_rocm
