add_subdirectory(stores)
target_sources(gloo_rocm_objects PRIVATE
  application.cc branch.cc candidate.cc claim.cc doorway.cc greeting.cc invitation.cc
  job_id.cc job_key.cc key_file.cc launcher.cc listening.cc lobby.cc member.cc placement.cc porch.cc
  reception.cc seal.cc visit.cc)
