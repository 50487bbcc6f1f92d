// Marks what the library exports. All of that is in gloo::compat, a namespace that Gloo lacks, and
// Gloo's own names are inline. So the library can share a process with Gloo itself.
#pragma once

#define GLOO_COMPAT_API __attribute__((visibility("default")))
