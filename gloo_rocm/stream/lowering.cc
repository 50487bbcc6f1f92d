#include "gloo_rocm/stream/lowering.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

namespace gloo_rocm {
namespace {

using Kind = Place::Kind;

bool is_in_buffer(const Place& place) {
  return place.kind <= Kind::output;
}

// The input and the output may be the same memory.
bool may_overlap(const Place& a, const Place& b) {
  const bool are_buffers = is_in_buffer(a) && is_in_buffer(b);
  return a.index == b.index && (are_buffers || (a.kind == b.kind && a.neighbour == b.neighbour));
}

class Lowering {
 public:
  Lowering(const Plan& plan, std::span<const int> neighbours) : neighbours_(neighbours) {
    program_.proxied.shape = plan.shape;
    for (const Round& round : plan.rounds) lower_round(round);
  }

  Program take() && { return std::move(program_); }

 private:
  std::optional<std::uint16_t> neighbour_of(int rank) const {
    const auto found = std::ranges::lower_bound(neighbours_, rank);
    if (found == neighbours_.end() || *found != rank) return std::nullopt;
    return static_cast<std::uint16_t>(found - neighbours_.begin());
  }

  void lower_round(const Round& round) {
    Round& proxied = program_.proxied.rounds.emplace_back(Round{round.number});
    std::vector<Transfer> sends;
    std::vector<Transfer> receives;
    const auto transfer_of = [](const Operand& operand, std::uint16_t neighbour) {
      return Transfer{static_cast<std::uint32_t>(operand.blocks.first), neighbour,
                      operand.area == Area::output};
    };
    for (const Send& send : round.sends) {
      Send far{{}, send.source};
      for (const int peer : send.peers) {
        const auto neighbour = neighbour_of(peer);
        neighbour ? sends.push_back(transfer_of(send.source, *neighbour))
                  : far.peers.push_back(peer);
      }
      if (!far.peers.empty()) proxied.sends.push_back(std::move(far));
    }
    for (const Receive& receive : round.receives) {
      const auto neighbour = neighbour_of(receive.peer);
      neighbour ? receives.push_back(transfer_of(receive.target, *neighbour))
                : proxied.receives.push_back(receive);
    }
    const bool is_proxied = !proxied.sends.empty() || !proxied.receives.empty();
    program_.needs_proxy |= is_proxied;
    program_.uses_windows |= !sends.empty() || !receives.empty();
    ++program_.rounds;
    add_phase(sends, is_proxied, [&] { add_sends(round, proxied); });
    add_phase(receives, is_proxied, [&] {
      add_receives(round);
      for (const Combine& combine : round.combines) add_combine(combine);
    });
    loans_.clear();
  }

  template <class AddInstructions>
  void add_phase(const std::vector<Transfer>& transfers, bool is_proxied,
                 AddInstructions add_instructions) {
    std::vector<std::uint64_t>& words = program_.words;
    const std::size_t start = words.size();
    words.emplace_back();
    for (const Transfer& transfer : transfers) append(words, transfer);
    add_instructions();
    flush_copies();
    store(&words[start], PhaseHeader{static_cast<std::uint32_t>(words.size()),
                                     static_cast<std::uint16_t>(transfers.size()), is_proxied});
  }

  // The proxy's buffers are packed as a Schedule's `place` says.
  void add_sends(const Round& round, const Round& proxied) {
    for (const Send& send : round.sends) {
      for (const int peer : send.peers) {
        if (const auto neighbour = neighbour_of(peer))
          add_copies({0, Kind::peer_window, *neighbour}, send.source);
      }
    }
    std::uint32_t place = 0;
    for (const Send& send : proxied.sends) {
      add_copies({place, Kind::to_proxy, 0}, send.source);
      place += send.source.width();
    }
  }

  void add_copies(Place target, const Operand& source) {
    for (int block = 0; block < source.width(); ++block, ++target.index)
      add_copy(target, place_of(source, block));
  }

  // Combines read a borrowed operand where it has arrived.
  void add_receives(const Round& round) {
    Place from_proxy{0, Kind::from_proxy, 0};
    for (const auto& [peer, target, borrows] : round.receives) {
      const auto neighbour = neighbour_of(peer);
      Place from_window{0, Kind::own_window, neighbour.value_or(0)};
      Place& source = neighbour ? from_window : from_proxy;
      for (int block = 0; block < target.width(); ++block, ++source.index) {
        if (borrows) {
          loans_[target.slot + block] = source;
        } else {
          add_copy(target_of(target, block), source);
        }
      }
    }
  }

  void add_combine(const Combine& combine) {
    for (int block = 0; block < combine.target.width(); ++block) {
      std::vector<Place> places{target_of(combine.target, block)};
      for (const Operand& source : combine.sources) places.push_back(place_of(source, block));
      if (combine.sources.size() == 1 && !combine.is_last) {
        add_copy(places[0], places[1]);
      } else {
        flush_copies();
        add_instruction(reducer_for(combine), places);
      }
    }
  }

  std::uint16_t reducer_for(const Combine& combine) {
    std::vector<Schedule::Combine>& known = program_.reducers;
    const bool is_alone = combine.sources.size() == 1;
    const auto found = std::ranges::find_if(known, [&](const Schedule::Combine& each) {
      return (each.sources.size() == 1) == is_alone && each.is_last == combine.is_last &&
             each.inputs == combine.inputs;
    });
    const auto index = static_cast<std::uint16_t>(found - known.begin());
    if (found == known.end()) {
      known.push_back(
          {{}, std::vector<Schedule::Source>(is_alone ? 1 : 2), combine.is_last, combine.inputs});
    }
    return index;
  }

  Place place_of(const Operand& operand, int block) const {
    const int index = (operand.area == Area::scratch ? operand.slot : operand.blocks.first) + block;
    const Kind kind = operand.area == Area::input    ? Kind::input
                      : operand.area == Area::output ? Kind::output
                                                     : Kind::scratch;
    const auto loan = kind == Kind::scratch ? loans_.find(index) : loans_.end();
    return loan != loans_.end() ? loan->second : Place{static_cast<std::uint32_t>(index), kind, 0};
  }

  Place target_of(const Operand& operand, int block) {
    const Place place = place_of(operand, block);
    program_.writes_output |= place.kind == Kind::output;
    if (place.kind == Kind::scratch)
      program_.scratch_slots = std::max(program_.scratch_slots, place.index + 1);
    return place;
  }

  // Copies share an instruction for as long as they are independent.
  void add_copy(const Place& target, const Place& source) {
    bool must_flush = copies_.size() + 2 > kMostStagedPlaces;
    for (std::size_t i = 0; i < copies_.size(); i += 2) {
      must_flush |= may_overlap(copies_[i], target) || may_overlap(copies_[i], source) ||
                    may_overlap(copies_[i + 1], target);
    }
    if (must_flush) flush_copies();
    copies_.insert(copies_.end(), {target, source});
  }

  void flush_copies() {
    if (!copies_.empty()) add_instruction(InstructionHeader::kCopies, std::exchange(copies_, {}));
  }

  void add_instruction(std::uint16_t reducer, const std::vector<Place>& places) {
    const auto count = static_cast<std::uint32_t>(places.size());
    program_.most_places = std::max(program_.most_places, count);
    const auto buffer = std::ranges::find_if(places, is_in_buffer);
    const auto sized_by = static_cast<std::uint16_t>((buffer - places.begin()) % count);
    append(program_.words, InstructionHeader{count, reducer, sized_by});
    for (const Place& place : places) append(program_.words, place);
  }

  std::span<const int> neighbours_;
  Program program_;
  std::map<int, Place> loans_;  // By slot, for the current round.
  std::vector<Place> copies_;
};

}  // namespace

Program lower(const Plan& plan, std::span<const int> neighbours) {
  return Lowering(plan, neighbours).take();
}

}  // namespace gloo_rocm
