verbena_layer(paths verbena_sa)
