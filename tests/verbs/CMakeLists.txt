# Linked to the system's libibverbs, as any program is.
verbena_test(verbs -libverbs)
verbena_sandbox_test(verbs UNDER_VERBENA COMMAND $<TARGET_FILE:verbs_test> --gtest_brief=1)
