verbena_unit_test(net verbena_net pcap)
target_compile_definitions(net_test PRIVATE CAPTURES="${PROJECT_SOURCE_DIR}/tests/captures")
