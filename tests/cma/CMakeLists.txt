verbena_unit_test(cma verbena_cma)
