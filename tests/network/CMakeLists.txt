set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/network-programs)
find_library(SYSTEM_IBVERBS ibverbs REQUIRED)
find_library(SYSTEM_RDMACM rdmacm REQUIRED)

add_executable(lossy_wire lossy_wire.cpp)
target_link_libraries(lossy_wire PRIVATE verbena_wire)
add_executable(exchange exchange.cpp)
target_link_libraries(exchange PRIVATE verbena_base ${SYSTEM_RDMACM} ${SYSTEM_IBVERBS})
add_executable(abrupt_end abrupt_end.c)
target_link_libraries(abrupt_end PRIVATE ${SYSTEM_RDMACM} ${SYSTEM_IBVERBS})
add_executable(bad_packets bad_packets.cpp)
target_link_libraries(bad_packets PRIVATE verbena_net ${SYSTEM_RDMACM} ${SYSTEM_IBVERBS} GTest::gtest_main)
target_compile_options(bad_packets PRIVATE -O0)

foreach(script hosts lossy kernel)
  add_test(NAME network_${script} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh)
  set_tests_properties(network_${script} PROPERTIES LABELS lab TIMEOUT 1200
                       ENVIRONMENT VERBENA_BUILD=${PROJECT_BINARY_DIR})
endforeach()
