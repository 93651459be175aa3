verbena_unit_test(cm verbena_cm pcap)
target_compile_definitions(cm_test PRIVATE CAPTURES="${PROJECT_SOURCE_DIR}/tests/captures")
