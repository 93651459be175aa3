verbena_layer(verbs verbena_wire)
