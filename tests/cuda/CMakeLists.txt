# The CUDA backend's own sources, on the simulated device.
set(backend "${PROJECT_SOURCE_DIR}/src/backend/cuda")
add_custom_target(simulated_modules)

# The simulated kernels run on any architecture, whichever ones nvcc builds for.
add_library(simulated_survey OBJECT "${backend}/module/survey.cpp")
target_compile_definitions(simulated_survey PRIVATE LOCKSTEP_CUDA_ARCHITECTURES=75,80,90)
target_link_libraries(simulated_survey PRIVATE lockstep_cuda_headers)
set(host_objects "$<FILTER:$<TARGET_OBJECTS:lockstep_cuda_host>,EXCLUDE,/survey.cpp>")

# A module like liblockstep_cuda.so, with DEVICE in place of NVIDIA's libraries. Each argument lists object files.
function(simulated_module name)
  cmake_parse_arguments(ARG "" "" "HOST;KERNELS;DEVICE" ${ARGN})
  add_library(${name} MODULE ${ARG_HOST} ${ARG_DEVICE} $<TARGET_OBJECTS:simulated_survey>
                             $<TARGET_OBJECTS:lockstep_cuda_cudnn>)
  gpusim_link_kernels(${name} ${ARG_KERNELS})
  target_link_libraries(${name} PRIVATE lockstep_cuda_headers gpusim_headers)
  target_link_options(${name} PRIVATE "LINKER:--version-script=${backend}/module/exports.map")
  set_target_properties(${name} PROPERTIES PREFIX "" LINKER_LANGUAGE CXX)
  add_dependencies(simulated_modules ${name})
endfunction()

file(GLOB kernel_sources CONFIGURE_DEPENDS "${backend}/kernels/*.cu")
gpusim_kernels(simulated_kernels ${kernel_sources})
target_link_libraries(simulated_kernels PRIVATE lockstep_cuda_headers)
simulated_module(simulated HOST ${host_objects} KERNELS $<TARGET_OBJECTS:simulated_kernels>
                 DEVICE $<TARGET_OBJECTS:gpusim_runtime>)
target_link_options(simulated PRIVATE LINKER:--no-undefined)

# The same under AddressSanitizer and UBSan, and a program that has their runtimes. The entry point and the survey
# carry the build's identity and touch no tensor, so they are taken as they are.
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
get_target_property(host_sources lockstep_cuda_host SOURCES)
list(FILTER host_sources EXCLUDE REGEX "/(entry|survey).cpp")
get_target_property(device_sources gpusim_runtime SOURCES)
add_library(sanitized_host OBJECT ${host_sources})
add_library(sanitized_device OBJECT ${device_sources})
set_source_files_properties(../gpusim/unsupported.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The simulator's switching between threads touches no tensor, and would take a sixth of the time.
set_source_files_properties(../gpusim/kernel.cpp PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-O2")
gpusim_kernels(sanitized_kernels ${kernel_sources})
foreach(part sanitized_host sanitized_device sanitized_kernels)
  target_link_libraries(${part} PRIVATE lockstep_cuda_headers gpusim_headers)
  target_compile_options(${part} PRIVATE ${sanitizers} -g1 $<IF:$<STREQUAL:${part},sanitized_host>,-O0,-O1>)
  set_target_properties(${part} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()
# AddressSanitizer does not guard shared memory, so std::array checks its indices.
target_compile_definitions(sanitized_kernels PRIVATE _GLIBCXX_ASSERTIONS)
simulated_module(sanitized HOST $<TARGET_OBJECTS:sanitized_host> $<FILTER:${host_objects},INCLUDE,/entry.cpp>
                 KERNELS $<TARGET_OBJECTS:sanitized_kernels> DEVICE $<TARGET_OBJECTS:sanitized_device>)
add_executable(sanitized_lockstep "${PROJECT_SOURCE_DIR}/src/main.cpp")
target_link_libraries(sanitized_lockstep PRIVATE lockstep_cli)
target_link_options(sanitized PRIVATE ${sanitizers})
target_link_options(sanitized_lockstep PRIVATE ${sanitizers})

# A module in which these sources have the fault that plant_fault.cmake describes under this name.
function(faulty_module fault)
  set(copies "")
  set(names "")
  foreach(source IN LISTS ARGN)
    cmake_path(GET source FILENAME name)
    set(copy "${CMAKE_CURRENT_BINARY_DIR}/faults/${fault}/${name}")
    add_custom_command(OUTPUT "${copy}" DEPENDS "${backend}/${source}" plant_fault.cmake VERBATIM
                       COMMAND ${CMAKE_COMMAND} -DFAULT=${fault} "-DSOURCE=${backend}/${source}" "-DCOPY=${copy}"
                               -P "${CMAKE_CURRENT_SOURCE_DIR}/plant_fault.cmake")
    list(APPEND copies "${copy}")
    list(APPEND names ${name})
  endforeach()
  gpusim_kernels(${fault}_objects ${copies})
  target_link_libraries(${fault}_objects PRIVATE lockstep_cuda_headers)
  target_compile_options(${fault}_objects PRIVATE -O0)
  list(JOIN names "|" replaced)
  simulated_module(${fault} HOST "$<FILTER:${host_objects},EXCLUDE,/(${replaced})>"
                   KERNELS "$<FILTER:$<TARGET_OBJECTS:simulated_kernels>,EXCLUDE,/(${replaced})>"
                           $<TARGET_OBJECTS:${fault}_objects>
                   DEVICE $<TARGET_OBJECTS:gpusim_runtime>)
  add_dependencies(${fault} simulated)
endfunction()

faulty_module(dropped_barrier kernels/embedding.cu)
faulty_module(index_off_by_one kernels/pooling.cu)
faulty_module(dropped_event_wait module/communicator.cpp)
faulty_module(transposed_operand module/products.cpp)
faulty_module(frozen_learning_rate kernels/joined_update.cu module/staging.cpp)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(cuda_tests ${sources} ../e2e/program.cpp)
target_link_libraries(cuda_tests PRIVATE test_support lockstep_train lockstep_selftest lockstep_backend_cuda
                      nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_include_directories(cuda_tests PRIVATE "${PROJECT_SOURCE_DIR}/src")
list(JOIN LOCKSTEP_NVCC_FLAGS " " nvcc_flags)
target_compile_definitions(cuda_tests PRIVATE
                           LOCKSTEP_PROGRAM="$<TARGET_FILE:lockstep>"
                           LOCKSTEP_REAL_MODULE="$<TARGET_FILE:lockstep_cuda>"
                           LOCKSTEP_SIMULATED_FOLDER="$<TARGET_FILE_DIR:simulated>"
                           LOCKSTEP_STUB_DRIVER="${CUDA_cuda_driver_LIBRARY}"
                           LOCKSTEP_NVCC_COMMAND="${CMAKE_CUDA_COMPILER} -ccbin ${CMAKE_CXX_COMPILER} ${nvcc_flags}")
add_dependencies(cuda_tests lockstep sanitized_lockstep simulated_modules)
add_dependencies(tests lockstep_cuda)
lockstep_register_tests(cuda_tests LABELS cuda)
