# The simulated device: stand-ins for the CUDA runtime, cuDNN, cuBLASLt and NCCL that run on the CPU.
add_library(gpusim_headers INTERFACE)
target_include_directories(gpusim_headers INTERFACE "${PROJECT_SOURCE_DIR}/tests")
target_include_directories(gpusim_headers SYSTEM INTERFACE
                           ${CUDAToolkit_INCLUDE_DIRS} "${CUDNN_INCLUDE_DIR}" "${NCCL_INCLUDE_DIR}")
target_link_libraries(gpusim_headers INTERFACE fmt::fmt MPI::MPI_CXX Boost::context)

configure_file(.clang-tidy . COPYONLY)  # For the batches of sources, which lie in the build folder.

file(GLOB runtime_sources CONFIGURE_DEPENDS *.cpp cudnn/*.cpp cublaslt/*.cpp)
add_library(gpusim_runtime OBJECT ${runtime_sources})
target_link_libraries(gpusim_runtime PUBLIC gpusim_headers)
# It defines functions without the signatures that NVIDIA's headers give them.
set_source_files_properties(unsupported.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_library(gpusim_shared_memory_begin OBJECT shared_memory/begin.cpp)
add_library(gpusim_shared_memory_end OBJECT shared_memory/end.cpp)
target_link_libraries(gpusim_shared_memory_begin PRIVATE gpusim_headers)
target_link_libraries(gpusim_shared_memory_end PRIVATE gpusim_headers)

# An object library of CUDA sources, built by the host's compiler.
function(gpusim_kernels target)
  add_library(${target} OBJECT ${ARGN})
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
  target_include_directories(${target} SYSTEM BEFORE PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/include")
  target_compile_options(${target} PRIVATE -Wno-unknown-pragmas -ffp-contract=off -fno-strict-aliasing)
  target_link_libraries(${target} PRIVATE gpusim_headers)
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)  # A planted fault replaces a single object.
endfunction()

# Links the objects of kernels into a target, in the place that shared_memory/bounds.h asks for.
function(gpusim_link_kernels target)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:gpusim_shared_memory_begin> ${ARGN}
                                   $<TARGET_OBJECTS:gpusim_shared_memory_end>)
endfunction()

gpusim_kernels(gpusim_test_kernels checks/kernels_test.cpp)
target_link_libraries(gpusim_test_kernels PRIVATE test_support)
file(GLOB library_checks CONFIGURE_DEPENDS cudnn/checks/*.cpp cublaslt/checks/*.cpp)
add_executable(gpusim_tests checks/runtime_test.cpp ${library_checks})
gpusim_link_kernels(gpusim_tests $<TARGET_OBJECTS:gpusim_test_kernels>)
target_link_libraries(gpusim_tests PRIVATE gpusim_runtime test_support)
lockstep_register_tests(gpusim_tests LABELS cuda)

add_executable(gpusim_nccl_tests checks/nccl_test.cpp)
target_link_libraries(gpusim_nccl_tests PRIVATE gpusim_runtime test_support)
gpusim_link_kernels(gpusim_nccl_tests)
add_dependencies(tests gpusim_nccl_tests)
add_test(NAME SimulatedNccl.OnTwoRanks
         COMMAND mpirun --allow-run-as-root --oversubscribe --bind-to none -np 2 $<TARGET_FILE:gpusim_nccl_tests>)
set_tests_properties(SimulatedNccl.OnTwoRanks PROPERTIES LABELS cuda TIMEOUT 60)
