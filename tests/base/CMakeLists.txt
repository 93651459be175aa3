verbena_unit_test(base verbena_base)
