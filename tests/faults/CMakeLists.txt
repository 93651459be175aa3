set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/network-programs)
find_library(SYSTEM_IBVERBS ibverbs REQUIRED)
find_library(SYSTEM_RDMACM rdmacm REQUIRED)
add_executable(datagrams datagrams.cpp)
target_link_libraries(datagrams PRIVATE ${SYSTEM_RDMACM} ${SYSTEM_IBVERBS})

foreach(script kinds command guide)
  verbena_sandbox_test(faults_${script} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh)
endforeach()
verbena_sandbox_test(faults_pcap NEED_NETWORK COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pcap.sh)

add_test(NAME faults_kinds_over_udp COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kinds.sh)
set_tests_properties(faults_kinds_over_udp PROPERTIES LABELS lab TIMEOUT 600
                     ENVIRONMENT "VERBENA_BUILD=${PROJECT_BINARY_DIR};FAULT_LINK=udp")
