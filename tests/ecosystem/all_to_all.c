// Every rank sends every other a block that only that pair would produce, and checks what it gets.

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int word_of(int from, int to, int place) { return from * 1000003 + to * 10007 + place; }

static long count_wrong_words(int rank, int ranks, int words) {
  int* out = malloc(sizeof(int) * ranks * words);
  int* in = calloc((size_t)ranks * words, sizeof(int));
  for (int i = 0; i < ranks * words; ++i) out[i] = word_of(rank, i / words, i % words);
  MPI_Alltoall(out, words, MPI_INT, in, words, MPI_INT, MPI_COMM_WORLD);
  long wrong = 0;
  for (int i = 0; i < ranks * words; ++i) wrong += in[i] != word_of(i / words, rank, i % words);
  free(out);
  free(in);
  return wrong;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0, ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  long wrong = 0, all_wrong = 0;
  // Short, eager and rendezvous messages.
  for (int words = 1; words <= 1 << 16; words <<= 8) wrong += count_wrong_words(rank, ranks, words);
  MPI_Allreduce(&wrong, &all_wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("%d ranks, %ld wrong words\n", ranks, all_wrong);
  MPI_Finalize();
  return all_wrong != 0;
}
