# Linked to the system's libraries, as any program is.
verbena_test(verbs -libverbs -lrdmacm)
find_library(SYSTEM_IBVERBS ibverbs REQUIRED)
target_compile_definitions(verbs_test PRIVATE SYSTEM_IBVERBS="${SYSTEM_IBVERBS}")
verbena_sandbox_test(verbs UNDER_VERBENA COMMAND $<TARGET_FILE:verbs_test> --gtest_brief=1)
add_executable(main_thread_exit main_thread_exit.c)
target_link_libraries(main_thread_exit PRIVATE -libverbs Threads::Threads)
verbena_sandbox_test(verbs_main_thread_exit UNDER_VERBENA COMMAND timeout -s KILL 60 $<TARGET_FILE:main_thread_exit>)
set_tests_properties(verbs_main_thread_exit PROPERTIES PASS_REGULAR_EXPRESSION "^worker done\nexiting\n$")
verbena_sandbox_test(verbs_system_calls COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/system_calls.sh
                                                $<TARGET_FILE:verbs_test>)
