# librdmacm over a stand-in for the kernel, for what no driver in the guest can show.
verbena_unit_test(ucma rdmacm)
