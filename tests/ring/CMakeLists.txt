verbena_unit_test(ring verbena_node)
