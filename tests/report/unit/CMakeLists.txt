verbena_unit_test(report verbena_report)
target_compile_definitions(report_test PRIVATE CAPTURES="${PROJECT_SOURCE_DIR}/tests/captures")
