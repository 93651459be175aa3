verbena_layer(node verbena_cma verbena_net)
