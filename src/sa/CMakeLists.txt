verbena_layer(sa verbena_mad)
