#include "rendezvous/job_id.h"

#include "support/hash.h"
#include "support/text.h"

namespace gloo_rocm {

JobId::JobId(std::string_view name, Scope scope)
    : name_(name.size() <= kLongestName
                ? std::string(name)
                : concat(name.substr(0, kLongestName / 2), "... ", fingerprint(name))),
      is_certain_(!name.empty()),
      scope_(scope) {}

JobId JobId::presumed(std::string_view name, Scope scope) {
  JobId job(name, scope);
  job.is_certain_ = false;
  return job;
}

bool JobId::matches(const JobId& other) const {
  if (name_.empty()) return !other.is_certain_;
  return other.name_.empty() ? !is_certain_ : name_ == other.name_;
}

bool JobId::is_same_attempt(const JobId& other) const {
  return scope_ == Scope::one_attempt && name_ == other.name_;
}

std::string JobId::describe() const {
  return name_.empty() ? "a job without a name" : concat("the job \"", name_, "\"");
}

void JobId::write(WireWriter& writer) const {
  writer.put(name_).put(is_certain_);
}

JobId JobId::read(WireReader& reader) {
  const std::string name = reader.get_string();
  return reader.get<bool>() ? JobId(name) : presumed(name);
}

std::string describe_other_job(std::string_view server, const JobId& other, std::string_view client,
                               const JobId& own) {
  return concat(server, " belongs to another job: it is part of ", other.describe(), ", and ",
                client, " is part of ", own.describe(),
                ". Give each job a store of its own, or end the one that is left over. If the two "
                "are meant to be one group, give all ranks the same GLOO_ROCM_JOB");
}

}  // namespace gloo_rocm
