verbena_layer(node verbena_wire)
