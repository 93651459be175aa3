verbena_layer(cm verbena_mad)
