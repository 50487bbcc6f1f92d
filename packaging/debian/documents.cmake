# CPack runs this before it packs. It gives each package the two documents that Debian requires.
string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(READ "${CPACK_RESOURCE_FILE_LICENSE}" licence)

foreach(component IN LISTS CPACK_COMPONENTS_ALL)
  string(TOUPPER ${component} key)
  set(name ${CPACK_DEBIAN_${key}_PACKAGE_NAME})
  set(root "${CPACK_TEMPORARY_DIRECTORY}/${component}")
  set(changelog "${root}/usr/share/doc/${name}/changelog")
  file(WRITE "${root}/usr/share/doc/${name}/copyright" "${licence}")
  file(WRITE "${changelog}"
       "${CPACK_DEBIAN_PACKAGE_SOURCE} (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium\n\n"
       "  * Build gloo_rocm ${CPACK_PACKAGE_VERSION} with CPack.\n\n"
       " -- ${CPACK_PACKAGE_CONTACT}  ${date}\n")
  execute_process(COMMAND gzip --best --no-name "${changelog}" COMMAND_ERROR_IS_FATAL ANY)
  # The permissions must not depend on the packager's umask.
  execute_process(COMMAND chmod -R u=rwX,go=rX "${root}" COMMAND_ERROR_IS_FATAL ANY)
endforeach()
