// What people and launchers put into environment variables.
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "control/listen_config.h"
#include "gloo_rocm/plan/tuning.h"
#include "rendezvous/launcher.h"
#include "rendezvous/stores/store_url.h"
#include "support/interfaces.h"
#include "support/parse.h"
#include "tests/fuzz/target.h"

namespace gloo_rocm::fuzz {
namespace {

constexpr const char* kSetting = "SETTING";

void read_duration(const std::string& input) {
  expect(parse_duration(kSetting, input).count() > 0, "a duration is above zero");
}

void read_boolean(const std::string& input) {
  expect(parse_boolean(kSetting, input) == parse_boolean(kSetting, " " + to_lower(input)),
         "blanks and letter case do not matter");
}

void read_enum(const std::string& input) {
  expect(is_enumerator(parse_enum<Algorithm>(kSetting, input)), "a choice is an enumerator");
}

void read_ports(const std::string& input) {
  const PortRange ports = parse_ports(kSetting, input);
  expect(ports.first > 0 && ports.first <= ports.last, "a range has a port");
}

void read_advertised(const std::string& input) {
  for (const Endpoint& endpoint : parse_advertised(kSetting, input)) {
    expect(Endpoint::parse(endpoint.ip(), endpoint.port()).has_value(),
           "other ranks can read an advertised address");
  }
}

void read_interfaces(const std::string& input) {
  const std::vector<InterfaceAddress> available{{"lo", *Endpoint::parse("127.0.0.1", 0)},
                                                {"eth1", *Endpoint::parse("192.0.2.7", 0)},
                                                {"eth10", *Endpoint::parse("192.0.2.8", 0)},
                                                {"eth1", *Endpoint::parse("2001:db8::7", 0)}};
  const std::size_t count = select_interfaces(kSetting, input, available).size();
  expect(count > 0 && count <= available.size(), "a selection has each address at most once");
}

void read_tuning(const std::string& input) {
  const Topology topology{Hosts({0, 0, 0}), 3};
  const Tuning tuning = Tuning::parse({kSetting, "file"}, input);
  for (const Collective collective : enumerators<Collective>()) {
    const AlgorithmEntry* entry =
        find_algorithm(collective, tuning.choose({collective, 100}, topology));
    expect(entry != nullptr, "a tuned algorithm is one of the collective's");
  }
}

// The lines of `text` as the whole environment. setenv() would keep every value for good.
class InputEnvironment {
 public:
  explicit InputEnvironment(std::string text) : text_(std::move(text)) {
    std::ranges::replace(text_, '\n', '\0');
    for (std::size_t i = 0; i < text_.size(); ++i) {
      if (i == 0 || text_[i - 1] == '\0') entries_.push_back(&text_[i]);
    }
    entries_.push_back(nullptr);
    environ = entries_.data();
  }
  InputEnvironment(const InputEnvironment&) = delete;
  InputEnvironment& operator=(const InputEnvironment&) = delete;
  ~InputEnvironment() { environ = original_; }

 private:
  std::string text_;
  std::vector<char*> entries_;
  char** original_ = environ;
};

void read_launcher(const std::string& input) {
  constexpr int kLargestGroup = 100;
  const InputEnvironment environment(input);
  const Placement found = find_placement(std::nullopt, std::nullopt, std::nullopt, kLargestGroup);
  expect(found.rank >= 0 && found.rank < found.size && found.size <= kLargestGroup,
         "a rank is in its group");
  expect(found.job.name().size() <= JobId::kLongestName, "a job's name fits into a Hello");
  describe(resolve_store({}));
}

}  // namespace

std::vector<FuzzTarget> setting_targets() {
  const std::string master = "MASTER_ADDR=node7\nMASTER_PORT=29500\n";
  return {
      {"duration", read_duration, {"500ms", "+1.5 min;", "30"}},
      {"boolean", read_boolean, {"1", " Off,"}},
      {"enum", read_enum, {"auto", "Halving-Doubling"}},
      {"ports", read_ports, {"40000", "40000-40099,"}},
      {"advertise", read_advertised, {"192.0.2.7", "192.0.2.7:4000, [2001:db8::7]:4000"}},
      {"interfaces", read_interfaces, {"eth,=lo", "^lo", "192.0.2.0/24 ^eth10;[2001:db8::]/32"}},
      {"tuning",
       read_tuning,
       {"gloo_rocm tuning 1\n3 1 shm host allreduce 0 star\n3 1 shm host allreduce 64 "
        "auto\nend\n"}},
      {"launcher",
       read_launcher,
       {master + "RANK=1\nWORLD_SIZE=2\nTORCHELASTIC_USE_AGENT_STORE=True\nGROUP_WORLD_SIZE=2",
        master + "OMPI_COMM_WORLD_RANK=0\nOMPI_COMM_WORLD_SIZE=4",
        master + "FLUX_TASK_RANK=1\nFLUX_JOB_SIZE=2\nFLUX_JOB_ID=f2\nPALS_RANKID=1\nPALS_APID=7",
        master + "PMI_ID=3\nPMI_RANK=3\nPMI_SIZE=4",
        master + "SLURM_JOB_ID=9\nSLURM_STEP_ID=0\nSLURM_PROCID=1\nSLURM_STEP_NUM_TASKS=2\nSLURM_"
                 "NTASKS=4\n"
                 "GLOO_ROCM_STORE=file:///tmp"}},
  };
}

}  // namespace gloo_rocm::fuzz
