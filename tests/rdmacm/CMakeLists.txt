# librdmacm's promises about threads, cancellation, fork and misuse. tests/kernel runs the same
# program over the kernel back end.
verbena_test(rdmacm rdmacm ${SYSTEM_IBVERBS})
# `verbena run` chooses the libraries.
set_target_properties(rdmacm_test PROPERTIES SKIP_BUILD_RPATH ON)
verbena_sandbox_test(rdmacm UNDER_VERBENA COMMAND $<TARGET_FILE:rdmacm_test> --gtest_brief=1
                     --gtest_filter=-OldKernel.*)

find_library(SYSTEM_RDMACM rdmacm REQUIRED)
add_test(NAME rdmacm_symbols COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/symbols.sh $<TARGET_FILE:rdmacm>
                                     ${SYSTEM_RDMACM})
