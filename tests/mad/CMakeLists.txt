verbena_unit_test(mad verbena_mad)
