#include "gloo_rocm/engine/call.h"

#include "support/names.h"
#include "support/text.h"

namespace gloo_rocm {

std::string describe(const Call& call) {
  const Signature& signature = call.signature;
  std::string text = concat(name_of(signature.collective), " #", call.sequence, " (",
                            name_of(signature.type), " x ", signature.count, ", ");
  text += signature.collective == Collective::broadcast ? concat("root ", signature.root)
                                                        : concat(name_of(signature.op));
  if (signature.memory == Memory::device) text += ", on a GPU";
  if (signature.algorithm != Algorithm::automatic)
    text += concat(", ", name_of(signature.algorithm));
  return text + ")";
}

}  // namespace gloo_rocm
