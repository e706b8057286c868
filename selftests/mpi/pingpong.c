// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * "pingpong BYTES" prints half the mean round trip between two ranks, in microseconds.
 * The benchmark builds this in the guest, with mpicc.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define WARM_UP 100
#define TRIPS 2000

int main(int argc, char **argv)
{
	const int bytes = argc == 2 ? atoi(argv[1]) : 0;
	char *message = bytes > 0 ? calloc(bytes, 1) : NULL;
	double start = 0;
	int rank;

	if (!message) {
		fputs("usage: pingpong BYTES\n", stderr);
		return 1;
	}
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (int leg = -2 * WARM_UP; leg < 2 * TRIPS; leg++) {
		if (leg == 0)
			start = MPI_Wtime();
		if ((leg & 1) == rank)
			MPI_Send(message, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
		else
			MPI_Recv(message, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD,
				 MPI_STATUS_IGNORE);
	}
	if (rank == 0)
		printf("%f\n", (MPI_Wtime() - start) / (2 * TRIPS) * 1e6);
	return MPI_Finalize();
}
