find_package(GTest REQUIRED)
include(GoogleTest)

add_library(test_support STATIC EXCLUDE_FROM_ALL support/files.cpp support/images.cpp)
target_include_directories(test_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_definitions(test_support PRIVATE LOCKSTEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(test_support PUBLIC -O0)  # Test code builds in half the time, and does little work itself.
target_link_libraries(test_support PUBLIC lockstep_formats GTest::gmock GTest::gtest_main PRIVATE ZLIB::ZLIB PNG::PNG)

# Gives CTest each test of a GoogleTest program. Further arguments are properties of those tests. A test gets both of
# the processors that scripts/test gives CTest, unless its suite has one thread or mostly waits.
add_custom_target(tests)
function(lockstep_register_tests target)
  set(one_thread */CachedDecoding */CachedTranslation RealCudnn */SanitizedOps AttentionLayout Augmenting ClassTally ImageTables BFloat16 Bleu PairData CardPresence Checkpoint Config Crash Deadline BatchSplit DiskSpace Error EventLog File
                 Mix Idx IdxData Image ImageData Jinja MetricsLog Order Random Ranking Readers Resources Safetensors Schedule Schema Search SearchGraphs Shape TextCorpus
                 TextData Tokenizer TokenizerJson TokenizerPieces TokenizerTraining Units Utf8 Views)
  set(mostly_waiting Agreement Chat Commands CudaEngines CudaTraining GpuCheck */Family PlantedFault Precision Continual Debugging Errors Evaluation Replay Hooking HookQueues Hosts LabeledText Language Lora Optimizers Photos Planning Pretrained Records Saving Scaling ShardedSaving Shards Stopping Translation Vision Watchdog Watching)
  string(JOIN ".*:" light ${one_thread} ${mostly_waiting})
  # Where MPI is linked to UCX, as conda's is, its memory hooks delay the start of every process by 0.4 s.
  set(properties TIMEOUT 300 ENVIRONMENT_MODIFICATION UCX_MEM_EVENTS=set:no ${ARGN})
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_FILTER "-${light}.*"
                       PROPERTIES PROCESSORS 2 ${properties})
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_FILTER "${light}.*"
                       PROPERTIES ${properties})
  add_dependencies(tests ${target})
endfunction()

# One program for each folder, linked to the modules that it tests.
function(lockstep_tests folder)
  set(target ${folder}_tests)
  file(GLOB sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/${folder}/*.cpp")
  add_executable(${target} ${sources})
  target_link_libraries(${target} PRIVATE test_support ${ARGN})
  lockstep_register_tests(${target} ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)  # Or `--device auto` would take a card.
endfunction()

lockstep_tests(core lockstep_core)
lockstep_tests(config lockstep_config nlohmann_json::nlohmann_json)
lockstep_tests(compile lockstep_runtime lockstep_backend_cpu)
lockstep_tests(selftest lockstep_selftest lockstep_backend_cpu)
lockstep_tests(optim lockstep_config)
lockstep_tests(cluster lockstep_cluster)
lockstep_tests(cuda_host lockstep_backend_cuda)
target_include_directories(cuda_host_tests PRIVATE "${PROJECT_SOURCE_DIR}/src")
lockstep_tests(jinja lockstep_jinja)
lockstep_tests(formats lockstep_formats)
lockstep_tests(image lockstep_image)
target_include_directories(image_tests PRIVATE "${PROJECT_SOURCE_DIR}/src")  # To reach each instruction set.
lockstep_tests(text lockstep_text LibArchive::LibArchive)
lockstep_tests(data lockstep_config test_readers)
lockstep_tests(decode lockstep_decode lockstep_config lockstep_backend_cpu)
lockstep_tests(checkpoint lockstep_checkpoint)
lockstep_tests(hooks lockstep_hooks)
lockstep_tests(report lockstep_report)
add_subdirectory(readers)
lockstep_tests(train lockstep_train lockstep_selftest lockstep_backend_cpu lockstep_backend_cuda ${CMAKE_DL_LIBS})
lockstep_tests(e2e nlohmann_json::nlohmann_json)
add_library(suspend_in_probe MODULE e2e/preload/suspend_in_probe.cpp)
target_link_libraries(suspend_in_probe PRIVATE MPI::MPI_CXX)
add_library(flip_bits MODULE e2e/preload/flip_bits.cpp)
target_link_libraries(flip_bits PRIVATE ${CMAKE_DL_LIBS})
add_library(fail_in_save MODULE e2e/preload/fail_in_save.cpp)
target_link_libraries(fail_in_save PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(e2e_tests PRIVATE LOCKSTEP_PROGRAM="$<TARGET_FILE:lockstep>" LOCKSTEP_CMAKE="${CMAKE_COMMAND}"
                           LOCKSTEP_SUSPEND_IN_PROBE="$<TARGET_FILE:suspend_in_probe>" LOCKSTEP_FLIP_BITS="$<TARGET_FILE:flip_bits>"
                           LOCKSTEP_FAIL_IN_SAVE="$<TARGET_FILE:fail_in_save>")
add_dependencies(e2e_tests lockstep suspend_in_probe flip_bits fail_in_save)

function(skip_cuda_tests reason)
  if(TARGET lockstep_cuda)
    message(NOTICE "The tests on the simulated device are left out: ${reason}.")
  endif()
  add_test(NAME Cuda.OnTheSimulatedDevice COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(Cuda.OnTheSimulatedDevice PROPERTIES LABELS cuda SKIP_REGULAR_EXPRESSION "skipped")
endfunction()

if(TARGET lockstep_cuda)
  add_subdirectory(cudnn_plans)
  find_package(Boost QUIET CONFIG COMPONENTS context)
  file(STRINGS "${CUDNN_INCLUDE_DIR}/cudnn_version.h" cudnn_minor REGEX "define CUDNN_MINOR")
  string(REGEX MATCH "[0-9]+" cudnn_minor "${cudnn_minor}")
  if(cudnn_minor LESS 16 OR cudnn_minor GREATER 20)
    # The frontend describes attention in other ways to other versions.
    skip_cuda_tests("the stand-in for cuDNN speaks versions 9.16 to 9.20, and this build has 9.${cudnn_minor}")
  elseif(TARGET Boost::context)
    add_subdirectory(gpusim)
    add_subdirectory(cuda)
  else()
    skip_cuda_tests("there is no Boost.Context (libboost-context-dev)")
  endif()
else()
  skip_cuda_tests("this build has no CUDA backend, and scripts/build --cuda says why")
endif()

get_property(layers GLOBAL PROPERTY LOCKSTEP_LAYERS)
add_test(NAME Layers.IncludesFollowTheArrows
         COMMAND ${CMAKE_COMMAND} "-DROOT=${PROJECT_SOURCE_DIR}" "-DLAYERS=${layers}"
                 -P "${CMAKE_CURRENT_SOURCE_DIR}/check_layers.cmake")
if(TARGET lockstep_simd_avx2)
  add_test(NAME InstructionSets.ShareNoSymbol
           COMMAND ${CMAKE_COMMAND} "-DNM=${CMAKE_NM}"
                   "-DOBJECTS=$<TARGET_OBJECTS:lockstep_simd_avx2>;$<TARGET_OBJECTS:lockstep_simd_avx512>"
                   -P "${CMAKE_CURRENT_SOURCE_DIR}/check_simd_symbols.cmake")
endif()
add_test(NAME Scripts.SortImageNet COMMAND python3 "${CMAKE_CURRENT_SOURCE_DIR}/scripts/sort_imagenet_test.py")
add_test(NAME Scripts.Slurm COMMAND python3 "${CMAKE_CURRENT_SOURCE_DIR}/scripts/slurm_test.py" $<TARGET_FILE:lockstep> Alone)
set_tests_properties(Scripts.Slurm PROPERTIES TIMEOUT 300)
add_test(NAME Docs.MatchTheProgram
         COMMAND python3 "${CMAKE_CURRENT_SOURCE_DIR}/scripts/docs_test.py" $<TARGET_FILE:lockstep>)
set_tests_properties(Docs.MatchTheProgram PROPERTIES TIMEOUT 300 PROCESSORS 2)
