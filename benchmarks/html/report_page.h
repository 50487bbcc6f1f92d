// --report: the JSON of earlier runs as one HTML page that needs no network and no scripts.
#pragma once

#include <string>
#include <vector>

namespace gloo_rocm::bench {

/// Writes the file `page` from the JSON files `runs`. Throws InvalidArgument, with `page`
/// untouched, if a run cannot be read or `page` is a JSON file, and Error if `page` cannot be
/// written.
void write_report(const std::string& page, const std::vector<std::string>& runs);

}  // namespace gloo_rocm::bench
