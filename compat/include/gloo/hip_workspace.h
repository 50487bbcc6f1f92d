// The second template argument of the Hip* algorithms. It changes nothing: kernels always reduce.
#pragma once

namespace gloo {

template <class T>
class HipHostWorkspace {};

template <class T>
class HipDeviceWorkspace {};

}  // namespace gloo
