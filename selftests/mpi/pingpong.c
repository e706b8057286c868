// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * "pingpong BYTES" prints half the mean round trip between two ranks, in microseconds.
 * The benchmark builds this in the guest, with mpicc.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* Between two looks at the clock. The first batch only warms up. */
#define BATCH 100
#define RUN_SECONDS 0.5

static void batch(int rank, char *message, int bytes)
{
	for (int leg = 0; leg < 2 * BATCH; leg++) {
		if (leg % 2 == rank)
			MPI_Send(message, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
		else
			MPI_Recv(message, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD,
				 MPI_STATUS_IGNORE);
	}
}

int main(int argc, char **argv)
{
	const int bytes = argc == 2 ? atoi(argv[1]) : 0;
	char *message = bytes > 0 ? calloc(bytes, 1) : NULL;
	double seconds = 0;
	int rank, trips = 0;

	if (!message) {
		fputs("usage: pingpong BYTES\n", stderr);
		return 1;
	}
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	batch(rank, message, bytes);
	for (; seconds < RUN_SECONDS; trips += BATCH) {
		const double start = MPI_Wtime();

		batch(rank, message, bytes);
		seconds += MPI_Wtime() - start;
		MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
	}
	if (rank == 0)
		printf("%f\n", seconds / (2 * trips) * 1e6);
	return MPI_Finalize();
}
