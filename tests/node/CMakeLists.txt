verbena_unit_test(node verbena_node)
