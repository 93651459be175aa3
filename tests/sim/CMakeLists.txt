# Optimised, unlike the other tests, since its worth is in the number of seeds.
verbena_sources(sources)
add_executable(sim_test ${sources})
set_target_properties(sim_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(sim_test PRIVATE verbena_cma verbena_sa verbena_transport)

add_test(NAME sim COMMAND sim_test --seeds 15000)
add_test(NAME sim_job COMMAND sim_test --job 300)
add_test(NAME sim_plantable COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/plant --check)
set_tests_properties(sim sim_job PROPERTIES TIMEOUT 300)
