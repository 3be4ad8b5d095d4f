# Writes COPY, which is SOURCE with a mistake in it. faults_test.cpp shows that the ordinary checks catch each.
file(READ "${SOURCE}" code)

function(replace right wrong)
  string(FIND "${code}" "${right}" place)
  if(place EQUAL -1)
    message(FATAL_ERROR "${SOURCE} no longer has `${right}`; plant ${FAULT} anew in ${CMAKE_CURRENT_LIST_FILE}")
  endif()
  string(REPLACE "${right}" "${wrong}" code "${code}")
  set(code "${code}" PARENT_SCOPE)
endfunction()

if(FAULT STREQUAL "dropped_barrier")
  replace("__syncthreads();" "")
elseif(FAULT STREQUAL "index_off_by_one")
  replace("return found.winner[i];" "return found.winner[i] + 1;")
elseif(FAULT STREQUAL "dropped_event_wait")
  replace("order_after(compute, sums_.front());" "static_cast<void>(compute);")
elseif(FAULT STREQUAL "transposed_operand")
  replace(".columns = in, .depth = out," ".columns = in, .depth = out, .right_transposed = true,")
# The rate is a step's last upload. The host keeps it, and hands it to the kernels by value: right, unless captured.
elseif(FAULT STREQUAL "frozen_learning_rate" AND SOURCE MATCHES "staging.cpp$")
  replace("Staging::Staging(" "float last_uploaded = 0;\nStaging::Staging(")
  replace("std::span<const std::byte> source) {"
          "std::span<const std::byte> source) { if (source.size() == 4) std::memcpy(&last_uploaded, &source[0], 4);")
elseif(FAULT STREQUAL "frozen_learning_rate")
  replace("using ops::Adam" "extern float last_uploaded;\nusing ops::Adam")
  replace("const Row* table, int rows)" "const Row* table, int rows, float rate)")
  replace("(on_device), rows)" "(on_device), rows, last_uploaded)")
  replace("Row row = table[found];"
          "Row row = table[found]; if constexpr (requires { row.parameter; }) row.parameter.learning_rate = &rate;")
else()
  message(FATAL_ERROR "There is no fault named ${FAULT}")
endif()

file(WRITE "${COPY}" "${code}")
