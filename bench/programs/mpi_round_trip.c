// MPI baseline. "upload N": rank 0 sends N bytes and receives one. "download N": the same, into a
// new allocation. "round-trip N": N round trips.
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "serve_requests.h"

enum { chunk_bytes = 4 << 20 };
static int rank;

static void exchange_data(char* data, long bytes) {
  for (long offset = 0; offset < bytes; offset += chunk_bytes) {
    const int count = (int)(bytes - offset < chunk_bytes ? bytes - offset : chunk_bytes);
    rank == 0 ? MPI_Send(data + offset, count, MPI_BYTE, 1, 0, MPI_COMM_WORLD)
              : MPI_Recv(data + offset, count, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  rank == 0 ? MPI_Recv(data, 1, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
            : MPI_Send(data, 1, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

// `request` has the bytes, the repeat count, and whether rank 1 receives into a new allocation.
static void execute_request(const long request[3]) {
  static char* data = NULL;
  static long capacity = 0;
  if (request[0] > capacity) {
    free(data);
    data = memset(malloc(request[0]), 1, capacity = request[0]);
  }
  char* destination = rank == 1 && request[2] ? malloc(request[0]) : NULL;
  for (long i = 0; i < request[1]; ++i) exchange_data(destination ? destination : data, request[0]);
  free(destination);
}

static void run_case(const char* name, long count) {
  const int is_copy = strcmp(name, "round-trip") != 0;
  const long request[3] = {is_copy ? count : 1, is_copy ? 1 : count, strcmp(name, "download") == 0};
  MPI_Send(request, 3, MPI_LONG, 1, 1, MPI_COMM_WORLD);
  execute_request(request);
}

int main(void) {
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) {
    serve_requests(run_case);
    MPI_Abort(MPI_COMM_WORLD, 0);
  }
  // Sleep between requests, to leave the cores to the other client.
  for (long request[3];; execute_request(request)) {
    for (int has_message = 0; !has_message; usleep(200))
      MPI_Iprobe(0, 1, MPI_COMM_WORLD, &has_message, MPI_STATUS_IGNORE);
    MPI_Recv(request, 3, MPI_LONG, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}
