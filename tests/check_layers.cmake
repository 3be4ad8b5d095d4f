# Fails if a module includes one that it does not use, or if a public header includes a vendor's.
# LAYERS has an entry for each module: its name, then those that it may include, with commas between.
cmake_minimum_required(VERSION 3.22)

set(checked 0)
foreach(layer IN LISTS LAYERS)
  string(REPLACE "," "|" allowed "${layer}")
  string(REGEX MATCH "^[^,]+" module "${layer}")
  file(GLOB_RECURSE files "${ROOT}/include/lockstep/${module}/*.h" "${ROOT}/src/${module}/*.h"
       "${ROOT}/src/${module}/*.cpp" "${ROOT}/src/${module}/*.cu" "${ROOT}/src/${module}/*.cuh")
  foreach(file IN LISTS files)
    file(STRINGS "${file}" includes REGEX "^#include")
    foreach(line IN LISTS includes)
      math(EXPR checked "${checked} + 1")
      if(line MATCHES "^#include \"" AND NOT line MATCHES "\"(lockstep/(${allowed})|${module})/")
        message(SEND_ERROR "${file}: ${module} may not ${line}")
      endif()
      # JSON is what the key reader, a template's variables, users' records and the families' tables for the hub are made of.
      if(file MATCHES "/include/lockstep/" AND NOT file MATCHES "/lockstep/(keys/|jinja/|model/hub_form.h|text/(conversation|records).h)"
         AND line MATCHES "<(mpi|omp|zlib|oneapi|nlohmann|CLI)")
        message(SEND_ERROR "${file}: a public header may not ${line}")
      endif()
    endforeach()
  endforeach()
endforeach()
if(checked EQUAL 0)
  message(FATAL_ERROR "no include was found under ${ROOT}")
endif()
