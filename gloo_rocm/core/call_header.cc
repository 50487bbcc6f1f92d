#include "gloo_rocm/core/call_header.h"

#include "support/names.h"
#include "support/text.h"

namespace gloo_rocm {

std::string name_of(const Signature& signature) {
  std::string name(name_of(signature.collective));
  switch (signature.form) {
    case Form::uneven: return name + "v";
    case Form::fused: return name + "_fused";
    case Form::replicas: return name + "_replicas";
    case Form::split: return "split";
    case Form::negotiation: return "tag negotiation";
    default: return name;
  }
}

std::string describe(const CallHeader& header) {
  const Signature& signature = header.signature;
  std::string name = concat(name_of(signature), " #", header.sequence);
  if (signature.form == Form::start) return "the start";
  if (signature.form == Form::split || signature.form == Form::negotiation) return name;
  std::vector<std::string> details;
  if (signature.is_pairwise()) {
    details.emplace_back(name_of(signature.type));
  } else if (signature.collective != Collective::barrier) {
    const bool is_total = signature.form == Form::uneven || signature.form == Form::fused;
    details.push_back(concat(name_of(signature.type), " x ", signature.count,
                             is_total                           ? " in all"
                             : has_shares(signature.collective) ? " per rank"
                                                                : ""));
  }
  if (has_operator(signature.collective)) {
    details.push_back(concat(signature.form == Form::premultiplied ? "premultiplied "
                             : signature.form == Form::wrapping    ? "wrapping "
                                                                   : "",
                             name_of(signature.op)));
  }
  if (has_root(signature.collective)) details.push_back(concat("root ", signature.root));
  if (signature.memory == Memory::device) details.emplace_back("on a GPU");
  if (signature.memory == Memory::stream) details.emplace_back("enqueued");
  if (signature.algorithm != Algorithm::automatic)
    details.emplace_back(name_of(signature.algorithm));
  return details.empty() ? name : concat(name, " (", join(details, ", "), ")");
}

std::string describe_disagreement(const std::string& self, CallHeader expected,
                                  const std::string& peer, CallHeader found) {
  const std::string calls = concat("ranks disagree: ", self, " called ", describe(expected),
                                   ", but ", peer, " called ", describe(found));
  if (found.sequence != expected.sequence && found.signature.memory == expected.signature.memory)
    return calls + "; calls that were refused count too";
  if (expected.signature.is_pairwise() && expected.agrees_with(found)) {
    const auto share_of = [](const Signature& signature) {
      return signature.count == 0 ? "nothing"
                                  : concat(name_of(signature.type), " x ", signature.count);
    };
    return concat("ranks disagree: ", self, " expects ", share_of(expected.signature), " from ",
                  peer, ", which sends ", share_of(found.signature));
  }
  if (found.signature != expected.signature) return calls;
  return calls + " with other counts, tensors or operands of the operator";
}

}  // namespace gloo_rocm
