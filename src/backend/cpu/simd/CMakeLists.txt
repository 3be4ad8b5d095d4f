# The kernels are built once for each instruction set and chosen at run time, because a cluster's nodes differ.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set_source_files_properties(update.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
# Lets the compiler compute both sides of a choice, and so vectorize the conversions.
set_source_files_properties(small_floats.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)

function(lockstep_simd_build isa)
  set(target lockstep_simd_${isa})
  string(TOUPPER ${isa} upper)
  add_library(${target} OBJECT ${sources})
  target_compile_definitions(${target} PRIVATE LOCKSTEP_ISA_${upper})
  # -O3 in every build type: a standard library function that is not inlined would be shared between the builds.
  target_compile_options(${target} PRIVATE -O3 -fno-math-errno -ffp-contract=fast ${ARGN})
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(${target} PRIVATE lockstep_ops OpenMP::OpenMP_CXX)
  target_sources(lockstep_backend_cpu PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

lockstep_simd_build(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  lockstep_simd_build(avx2 -mavx2 -mfma)
  lockstep_simd_build(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
endif()
