# liblockstep_cuda.so, in parts that the tests also link against stand-ins for NVIDIA's libraries.
add_library(lockstep_cuda_headers INTERFACE)
target_include_directories(lockstep_cuda_headers INTERFACE "${PROJECT_SOURCE_DIR}/src")
target_include_directories(lockstep_cuda_headers SYSTEM INTERFACE
                           ${CUDAToolkit_INCLUDE_DIRS} "${CUDNN_INCLUDE_DIR}" "${NCCL_INCLUDE_DIR}")
target_link_libraries(lockstep_cuda_headers INTERFACE lockstep_backend_cuda Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB host_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER host_sources EXCLUDE REGEX "/cudnn_graph.cpp$")
add_library(lockstep_cuda_host OBJECT ${host_sources})
target_link_libraries(lockstep_cuda_host PUBLIC lockstep_cuda_headers)
set_target_properties(lockstep_cuda_host PROPERTIES UNITY_BUILD OFF)  # The tests replace single objects.
list(JOIN LOCKSTEP_CUDA_SM "," architectures)
set_source_files_properties(survey.cpp PROPERTIES COMPILE_DEFINITIONS "LOCKSTEP_CUDA_ARCHITECTURES=${architectures}")
set_source_files_properties(entry.cpp PROPERTIES COMPILE_DEFINITIONS "LOCKSTEP_BUILD_ID=\"${LOCKSTEP_BUILD_ID}\"")

# Without the definition, the frontend's own copy of nlohmann/json would replace ours. Its code runs once for each
# problem, and optimising it would triple the time that it takes to compile.
add_library(lockstep_cuda_cudnn OBJECT cudnn_graph.cpp)
target_compile_definitions(lockstep_cuda_cudnn PRIVATE CUDNN_FRONTEND_SKIP_JSON_LIB)
target_compile_options(lockstep_cuda_cudnn PRIVATE -O0)
set_target_properties(lockstep_cuda_cudnn PROPERTIES UNITY_BUILD OFF)
target_include_directories(lockstep_cuda_cudnn SYSTEM PRIVATE "${CUDNN_FRONTEND_INCLUDE_DIR}")
target_link_libraries(lockstep_cuda_cudnn PUBLIC lockstep_cuda_headers)

file(GLOB kernel_sources CONFIGURE_DEPENDS ../kernels/*.cu)
add_library(lockstep_cuda_kernels OBJECT ${kernel_sources})
target_link_libraries(lockstep_cuda_kernels PUBLIC lockstep_cuda_headers)
set_target_properties(lockstep_cuda_kernels PROPERTIES UNITY_BUILD OFF)
target_compile_options(lockstep_cuda_kernels PRIVATE ${LOCKSTEP_NVCC_FLAGS})
# Division within 2 units in the last place takes a fifth of the instructions. The update and fp8's scales must be exact.
foreach(source IN LISTS kernel_sources)
  if(source MATCHES "/(update|joined_update|adafactor|fp8).cu$")
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS --fmad=false)
  else()
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS --prec-div=false)
  endif()
endforeach()

# cuDNN compiles attention with NVRTC. Its target, CUDA::nvrtc, would also link the driver, which may not be there.
add_library(lockstep_cuda MODULE)
target_link_libraries(lockstep_cuda PRIVATE lockstep_cuda_host lockstep_cuda_cudnn lockstep_cuda_kernels
                      CUDA::cudart CUDA::cublasLt "${CUDA_nvrtc_LIBRARY}" "${CUDNN_LIBRARY}" "${NCCL_LIBRARY}")
target_link_options(lockstep_cuda PRIVATE LINKER:--no-undefined
                    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(lockstep_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}" LINKER_LANGUAGE CXX)
add_dependencies(backends lockstep_cuda)
