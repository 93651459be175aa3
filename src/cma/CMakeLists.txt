verbena_layer(cma verbena_cm)
