# The table that ends the configure step.

# gloo_rocm_summarize(<label> <text>): adds a row. The text may have several lines.
function(gloo_rocm_summarize label text)
  string(REPEAT " " 22 margin)
  string(SUBSTRING "${label}${margin}" 0 22 label)
  string(REPLACE "\n" "\n     ${margin}" text "${text}")
  set_property(GLOBAL APPEND_STRING PROPERTY GLOO_ROCM_SUMMARY "\n     ${label}${text}")
endfunction()

function(gloo_rocm_print_summary)
  get_property(rows GLOBAL PROPERTY GLOO_ROCM_SUMMARY)
  message(STATUS "gloo_rocm ${PROJECT_VERSION}, with CMake ${CMAKE_VERSION}${rows}")
endfunction()
