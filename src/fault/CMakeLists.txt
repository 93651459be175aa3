verbena_layer(fault verbena_cm)
