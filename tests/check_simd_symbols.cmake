# Fails if an object built for AVX2 or AVX-512 defines a function that another build could define too. The linker would
# keep one copy for all, and it might be one that an older CPU cannot run.
cmake_minimum_required(VERSION 3.22)

execute_process(COMMAND "${NM}" --demangle --defined-only --extern-only ${OBJECTS} OUTPUT_VARIABLE listing
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [TW] [^\n]+" functions "${listing}")
if(NOT functions)
  message(FATAL_ERROR "no function was found in ${OBJECTS}")
endif()
list(FILTER functions EXCLUDE REGEX "run<\\(lockstep::cpu::Isa\\)[12],|::avx(2|512)::|__clang_call_terminate")
if(functions)
  message(FATAL_ERROR "shared between instruction sets: ${functions}")
endif()
