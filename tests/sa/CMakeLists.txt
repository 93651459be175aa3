verbena_unit_test(sa verbena_sa)
