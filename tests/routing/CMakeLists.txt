# How the engine takes requests and changes of network devices to IDs, through the public API.
verbena_test(routing -lrdmacm -libverbs)
verbena_sandbox_test(routing UNDER_VERBENA
                     COMMAND $<TARGET_FILE:routing_test> --gtest_brief=1 --gtest_filter=Requests.*)
verbena_sandbox_test(routing_devices NEED_NETWORK
                     COMMAND unshare --map-root-user --net verbena run -- $<TARGET_FILE:routing_test>
                             --gtest_brief=1 --gtest_filter=Devices.*)
# More connections than there are ephemeral ports, all ended by the client's exit.
verbena_sandbox_test(routing_scale UNDER_VERBENA COMMAND $<TARGET_FILE:connection_rate> hold 40000)
