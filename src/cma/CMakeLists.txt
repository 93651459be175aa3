verbena_layer(cma verbena_wire)
