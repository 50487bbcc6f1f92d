target_sources(gloo_rocm_objects PRIVATE
  channel.cc matcher.cc message_failures.cc overdue_messages.cc point_to_point.cc rank_search.cc
  sender_search.cc stagers.cc)
