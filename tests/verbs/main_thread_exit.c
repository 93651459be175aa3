// The main thread leaves first. The process must wait for its worker, and not for verbena's
// threads.

#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void say_exiting(void) { puts("exiting"); }

static void* work(void* device) {
  usleep(200000);
  puts(ibv_open_device(device) != nullptr ? "worker done" : "worker failed");
  return nullptr;
}

int main(void) {
  struct ibv_device* device = *ibv_get_device_list(nullptr);
  pthread_t worker;
  if (ibv_open_device(device) == nullptr || atexit(say_exiting) != 0 ||
      pthread_create(&worker, nullptr, work, device) != 0)
    return 1;
  pthread_exit(nullptr);
}
