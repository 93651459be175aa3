verbena_unit_test(acm verbena_acm)
