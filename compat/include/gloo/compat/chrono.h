// Includes <chrono> so that it also compiles after a header of HIP 5 or 6. Those headers define
// __noinline__ as nothing, which breaks an attribute in GCC's <format>, and <chrono> includes that.
#pragma once

#pragma push_macro("__noinline__")
#undef __noinline__
#include <chrono>
#pragma pop_macro("__noinline__")
