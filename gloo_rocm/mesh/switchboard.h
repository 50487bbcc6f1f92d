// A rank's doorway, which all groups of its job share. It hands each visitor to the right one.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "gloo_rocm/mesh/directory.h"
#include "gloo_rocm/mesh/service_thread.h"
#include "gloo_rocm/settings.h"
#include "transport/tls/tls.h"

namespace gloo_rocm {

class Liaison;

/// Unless it says otherwise, a call needs the service thread's lock.
class Switchboard {
 public:
  /// Needs no lock. Throws InvalidArgument if the credentials cannot be used.
  explicit Switchboard(const Settings& settings);
  Switchboard(const Switchboard&) = delete;
  Switchboard& operator=(const Switchboard&) = delete;
  ~Switchboard();

  /// Opens the doorway and meets the other ranks, before any group is connected. Needs no lock.
  /// Throws Failure.
  Directory assemble(const Settings& settings, const MeetingPlace& place);

  /// The directory of a job of one, which has nobody to meet and no doorway.
  static Directory alone();

  ServiceThread& thread() const { return *thread_; }
  Transport transport() const { return transport_; }

  /// Null without credentials.
  const Tls* tls() const { return tls_.get(); }
  bool encrypts() const {
    return tls_ && transport_ != Transport::tcp && transport_ != Transport::uv;
  }

  /// Visitors for a group that is not connected are turned away.
  void connect(Liaison& liaison);
  void disconnect(const Liaison& liaison);

  /// Frees a few descriptors and keeps visitors from taking them, so that a rank which has run out
  /// can still say so. The other takes them back.
  void free_reserve();
  void restore_reserve();

 private:
  class Porter;

  Member prepare(const Settings& settings);
  void dispatch(Visitor visitor);

  Transport transport_;
  std::unique_ptr<Tls> tls_;
  std::shared_ptr<ServiceThread> thread_;
  std::optional<Doorway> doorway_;
  std::array<Descriptor, 3> reserve_;
  std::map<std::string, Liaison*> groups_;  // By path.
  std::unique_ptr<Porter> porter_;
};

}  // namespace gloo_rocm
