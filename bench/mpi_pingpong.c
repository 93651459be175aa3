// usage: mpi_pingpong BYTES COUNT, with two ranks. Prints the microseconds for one way.

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int bytes = (int)strtol(argv[1], NULL, 10), count = (int)strtol(argv[2], NULL, 10);
  char* buffer = calloc(bytes, 1);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double start = 0;
  // The rounds below zero warm up.
  for (int round = -count / 10; round < count; ++round) {
    if (round == 0) start = MPI_Wtime();
    if (rank == 0) MPI_Send(buffer, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(buffer, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(buffer, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
  }
  if (rank == 0) printf("%g\n", (MPI_Wtime() - start) * 1e6 / count / 2);
  free(buffer);
  return MPI_Finalize();
}
