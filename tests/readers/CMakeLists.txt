# What the property tests and the fuzzer share.
add_library(test_readers STATIC EXCLUDE_FROM_ALL readers.cpp writers.cpp)
target_include_directories(test_readers PUBLIC "${PROJECT_SOURCE_DIR}/tests" PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_compile_definitions(test_readers PRIVATE LOCKSTEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(test_readers PUBLIC -O0)
target_link_libraries(test_readers PUBLIC lockstep_checkpoint lockstep_hub lockstep_image lockstep_jinja lockstep_text
                      PRIVATE ZLIB::ZLIB nlohmann_json::nlohmann_json)

add_executable(readers_tests readers_test.cpp)
target_link_libraries(readers_tests PRIVATE test_support test_readers)
lockstep_register_tests(readers_tests)

# Only scripts/fuzz builds this, with clang. Every build describes it, for clang-tidy.
add_executable(readers_fuzzer EXCLUDE_FROM_ALL fuzzer.cpp)
target_link_libraries(readers_fuzzer PRIVATE test_readers)
target_link_options(readers_fuzzer PRIVATE -fsanitize=fuzzer)
