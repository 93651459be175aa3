verbena_layer(capture verbena_wire)
