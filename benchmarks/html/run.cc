#include "benchmarks/html/run.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "benchmarks/cli/values.h"
#include "benchmarks/html/markup.h"
#include "benchmarks/workload/collective.h"
#include "gloo_rocm/error.h"
#include "support/descriptor.h"
#include "support/text.h"

namespace gloo_rocm::bench::html {

namespace {

// Not ordered_json, whose objects find a key in linear time and copy their values as they grow.
using Document = nlohmann::json;

// A value and its path, for messages. A missing field reads as null. Arrays and objects are never
// copied or printed, because both recurse as deep as the input is nested.
class Field {
 public:
  Field(const Document& value, std::string path) : value_(&value), path_(std::move(path)) {}

  explicit operator bool() const { return !value_->is_null(); }

  Field operator[](const std::string& key) const {
    static const Document kMissing;
    expect(value_->is_object(), "an object");
    const auto found = value_->find(key);
    return {found == value_->end() ? kMissing : *found, path_.empty() ? key : path_ + "." + key};
  }

  std::vector<Field> items() const {
    expect(value_->is_array(), "a list");
    std::vector<Field> all;
    for (const Document& item : *value_)
      all.emplace_back(item, concat(path_, '[', all.size(), ']'));
    return all;
  }

  std::vector<Field> items(std::size_t count) const {
    expect(value_->is_array() && value_->size() == count,
           concat("a list of ", count, " entries, one for each of links.ranks"));
    return items();
  }

  std::map<std::string, std::string> scalars() const {
    expect(value_->is_object(), "an object");
    std::map<std::string, std::string> all;
    for (const auto& [key, value] : value_->items()) {
      if (value.is_structured() || value.is_null()) continue;
      all[key] = value.is_string() ? value.get<std::string>() : value.dump();
    }
    return all;
  }

  std::string text() const {
    expect(value_->is_string(), "a string");
    return value_->get<std::string>();
  }

  bool boolean() const {
    expect(value_->is_boolean(), "true or false");
    return value_->get<bool>();
  }

  double number() const {
    const double value = value_->is_number() ? value_->get<double>() : -1;
    expect(value >= 0 && value <= 1e15, "a number from 0 to 1e15");
    return std::abs(value);  // -0.0 would turn a ratio negative.
  }

  std::uint64_t whole() const {
    expect(number() == std::floor(number()), "a whole number");
    return static_cast<std::uint64_t>(number());
  }

  std::optional<double> number_if_any() const {
    return *this ? std::optional(number()) : std::nullopt;
  }

  std::optional<std::uint64_t> whole_if_any() const {
    return *this ? std::optional(whole()) : std::nullopt;
  }

  void expect(bool holds, std::string_view expected) const {
    if (holds) return;
    const std::string found = value_->is_null()     ? "missing or null"
                              : value_->is_array()  ? concat("a list of ", value_->size())
                              : value_->is_object() ? "an object"
                                                    : shorten(value_->dump(), 40);
    throw InvalidArgument(
        concat(path_.empty() ? "the document" : path_, " is ", found, ", but must be ", expected));
  }

 private:
  const Document* value_;
  std::string path_;
};

Result read_result(const Field& field) {
  Result result;
  result.collective = field["collective"].text();
  result.has_root = std::ranges::any_of(enumerators<Collective>(), [&](Collective call) {
    return takes_root(call) && name_of(call) == result.collective;
  });
  result.bytes = field["bytes"].whole();
  result.algorithm = field["algorithm"].text();
  if (field["in_place"] && !field["in_place"].boolean()) result.algorithm += ", out of place";
  if (const auto calls = field["in_flight"].whole_if_any().value_or(0)) {
    result.algorithm += concat(", ", calls, " in flight");
  }
  if (const auto calls = field["batch"].whole_if_any().value_or(0)) {
    result.algorithm += concat(", batches of ", calls);
  }
  result.median = field["median_us"].number();
  result.p99 = field["p99_us"].number();
  result.mean = field["mean_us"].number();
  result.queue_time = field["queue_us"].number_if_any();
  result.bus_bandwidth = field["busbw_gb_s"].number_if_any();
  result.wrong = field["wrong"].whole_if_any();
  result.slowest_rank = field["slowest_rank"].whole_if_any();
  if (const Field ranks = field["ranks"]) {
    for (const Field& rank : ranks.items()) {
      const double mean = rank["mean_us"].number();
      result.fastest_mean = std::min(mean, result.fastest_mean.value_or(mean));
    }
  }
  return result;
}

void read_matrix(const Field& field, std::size_t size, Matrix& matrix) {
  for (const Field& sender : field.items(size)) {
    auto& values = matrix.values.emplace_back();
    for (const Field& value : sender.items(size)) values.push_back(value.number_if_any());
  }
}

LinkMatrices read_links(const Field& field, const Run& run) {
  LinkMatrices links;
  std::map<std::uint64_t, std::size_t> index_of_rank;
  std::map<std::string, int> ends_on_host;
  for (const Field& entry : field["ranks"].items()) {
    const std::uint64_t rank = entry.whole();
    entry.expect(index_of_rank.emplace(rank, links.ends.size()).second, "a rank not yet listed");
    const std::string name = run.host_of(rank).empty() ? concat("rank ", rank) : run.host_of(rank);
    links.ends.push_back({rank, name, concat(ends_on_host[name]++, ' ', name)});
  }
  for (LinkEnd& end : links.ends) {
    if (ends_on_host[end.label] > 1) end.label += concat(" rank ", end.rank);
  }
  read_matrix(field["bandwidth_gb_s"], links.ends.size(), links.bandwidth);
  read_matrix(field["latency_us"], links.ends.size(), links.latency);

  const auto index_of = [&](const Field& rank) -> std::optional<std::size_t> {
    if (!rank) return std::nullopt;
    rank.expect(index_of_rank.contains(rank.whole()), "one of links.ranks");
    return index_of_rank.at(rank.whole());
  };
  for (const Field& finding : field["findings"].items()) {
    links.findings.push_back({finding["kind"].text(), finding["text"].text(),
                              index_of(finding["from"]), index_of(finding["to"])});
  }
  return links;
}

void read_document(const Field& document, Run& run) {
  if (document["kind"]) throw InvalidArgument("the output of --info or --status holds no times");
  if (document["records"]) throw InvalidArgument("scripts/compare's results have another format");
  const Field version = document["version"];
  version.expect(version.whole() <= 1, "1; a newer gloo-rocm-bench can read this file");
  version.expect(version.whole() == 1, "1");

  const Field library = document["library"];
  run.library = concat(library["name"].text(), ' ', library["version"].text());
  if (document["date"]) run.date = document["date"].text();
  if (document["gpu"]) run.gpu = document["gpu"].text();
  run.settings = document["settings"].scalars();
  if (const Field gloo = document["gloo"]) run.settings["gloo"] = gloo["benchmark"].text();

  // The page repeats a name in many cells. No real name is longer than DNS allows.
  constexpr std::size_t kLongestName = 255;
  if (const Field hosts = document["hosts"]) {
    run.lists_hosts = true;
    for (const Field& host : hosts.items()) {
      const std::string name = shorten(host["name"].text(), kLongestName);
      for (const Field& rank : host["ranks"].items()) run.host_of_rank[rank.whole()] = name;
    }
  } else {
    run.host_of_rank[0] = shorten(document["host"].text(), kLongestName);
  }

  for (const Field& result : document["results"].items())
    run.results.push_back(read_result(result));
  if (const Field links = document["links"]) {
    run.links = read_links(links, run);
    run.settings["link_size"] = format_size(links["bytes"].whole());
  }
}

Document parse_file(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) throw InvalidArgument("it is a directory");
  std::ifstream file(path);
  if (!file) throw InvalidArgument(describe_errno(errno));
  if (file.peek() == EOF) throw InvalidArgument("it is empty");
  try {
    return Document::parse(file);
  } catch (const Document::exception& error) {
    // The message starts with the exception's identifier, and ends with raw bytes of the input.
    const std::string message = error.what();
    const std::size_t start = message.find(' ') + 1;
    const std::string reason = message.substr(start, message.find("; last read") - start);
    throw InvalidArgument(concat("it is not the JSON that --json writes: ", shorten(reason, 200)));
  }
}

}  // namespace

Run read_run(const std::string& path, std::size_t number) {
  Run run;
  run.number = number;
  // A path need not be UTF-8, but the page must be.
  const std::string quoted =
      Document(path).dump(-1, ' ', false, Document::error_handler_t::replace);
  run.file = Document::parse(quoted).get<std::string>();
  try {
    const Document document = parse_file(path);
    read_document(Field(document, ""), run);
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(concat("--report cannot use ", run.file, ": ", error.what(), '.'));
  }
  return run;
}

bool is_json_file(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && Document::accept(std::ifstream(path));
}

}  // namespace gloo_rocm::bench::html
