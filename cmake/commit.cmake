# Writes SOURCE's commit into HEADER, and leaves that untouched if it is the same. It runs with every build.
cmake_minimum_required(VERSION 3.22)
set(commit unknown)
if(EXISTS "${SOURCE}/.git")
  execute_process(COMMAND git -C "${SOURCE}" describe --always --dirty --abbrev=12 --exclude=* OUTPUT_VARIABLE described
                  RESULT_VARIABLE failed OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT failed)
    set(commit "${described}")
  endif()
endif()
file(CONFIGURE OUTPUT "${HEADER}" CONTENT "#define LOCKSTEP_COMMIT \"@commit@\"\n" @ONLY)
