find_library(DEFLATE_ARCHIVE libdeflate.a REQUIRED)
verbena_layer(wire verbena_base ${DEFLATE_ARCHIVE})
