verbena_layer(wire verbena_base)
