# Read by CPack. The package depends on the program's libraries, and not on the CUDA module's, so that it installs on a
# host without NVIDIA's packages. CPack's own search would take both.
if(CPACK_GENERATOR STREQUAL "DEB")
  set(folder "${CPACK_LOCKSTEP_BUILD}/shlibdeps")
  file(WRITE "${folder}/debian/control" "")
  execute_process(COMMAND dpkg-shlibdeps -O --ignore-missing-info --warnings=0 "${CPACK_LOCKSTEP_BUILD}/lockstep"
                  WORKING_DIRECTORY "${folder}" OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "shlibs:Depends=" "openmpi-bin, " CPACK_DEBIAN_PACKAGE_DEPENDS "${found}")
endif()
