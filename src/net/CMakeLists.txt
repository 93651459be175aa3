verbena_layer(net verbena_wire)
