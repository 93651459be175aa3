find_library(PCAP pcap REQUIRED)
verbena_layer(report verbena_wire ${PCAP})
