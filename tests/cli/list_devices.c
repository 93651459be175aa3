#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>

static struct ibv_device** get_devices(void) {
#if defined(WITHOUT_VERBS)
  return nullptr;
#elif defined(BY_DLOPEN)
  void* library = dlopen("libibverbs.so", RTLD_NOW);
  struct ibv_device** (*get)(int*) = dlvsym(library, "ibv_get_device_list", "IBVERBS_1.1");
  return get(nullptr);
#else
  return ibv_get_device_list(nullptr);
#endif
}

int main(void) {
  // Static, so that LeakSanitizer sees that the list is still in use.
  static struct ibv_device** volatile devices;
  devices = get_devices();
  for (int i = 0; devices != nullptr && devices[i] != nullptr; ++i) puts(devices[i]->name);
  return 0;
}
