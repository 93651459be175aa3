verbena_test(wire verbena_wire pcap rapidcheck)
target_compile_definitions(wire_test PRIVATE CAPTURES="${PROJECT_SOURCE_DIR}/tests/captures")

add_test(NAME wire COMMAND wire_test --gtest_brief=1 --gtest_filter=-Tshark.*)
add_test(NAME wire_tshark COMMAND wire_test --gtest_filter=Tshark.*)
set_tests_properties(wire PROPERTIES TIMEOUT 300 ENVIRONMENT RC_PARAMS=seed=1)
set_tests_properties(wire_tshark PROPERTIES TIMEOUT 300 LABELS lab)
