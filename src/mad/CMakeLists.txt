verbena_layer(mad verbena_wire)
