// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Point-to-point and collective transfers, with every word checked.
 * The selftest builds this in the guest, with mpicc.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* In words: sizes that MPI sends inline, eagerly, and by rendezvous. */
static const int sizes[] = { 1, 1000, 70001 };

static int rank, ranks;
static unsigned int *out, *in;

/* Word `i` of what `from` sends to `to`. No two transfers have the same `salt`. */
static unsigned int word(int salt, int from, int to, int i)
{
	return (((salt * ranks + from) * ranks + to) + 1u) * 2654435761u + i * 40503u;
}

static void fill(unsigned int *block, int count, int salt, int to)
{
	for (int i = 0; i < count; i++)
		block[i] = word(salt, rank, to, i);
}

static void expect(const char *what, int i, unsigned int got, unsigned int wanted)
{
	if (got == wanted)
		return;
	fprintf(stderr, "rank %d, %s: word %d is %#x, not %#x\n", rank, what, i, got, wanted);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

static void check(const char *what, const unsigned int *block, int count, int salt, int from, int to)
{
	for (int i = 0; i < count; i++)
		expect(what, i, block[i], word(salt, from, to, i));
}

static void point_to_point(int count, int salt)
{
	for (int step = 1; step < ranks; step++) {
		int to = (rank + step) % ranks, from = (rank + ranks - step) % ranks;

		fill(out, count, salt, to);
		MPI_Sendrecv(out, count, MPI_UNSIGNED, to, salt, in, count, MPI_UNSIGNED, from,
			     salt, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		check("send and receive", in, count, salt, from, rank);
	}
}

static void broadcast(int count, int salt)
{
	int root = salt % ranks;

	fill(out, count, salt, 0);
	MPI_Bcast(out, count, MPI_UNSIGNED, root, MPI_COMM_WORLD);
	check("broadcast", out, count, salt, root, 0);
}

static void all_reduce(int count, int salt)
{
	fill(out, count, salt, 0);
	MPI_Allreduce(out, in, count, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD);
	for (int i = 0; i < count; i++) {
		unsigned int sum = 0;

		for (int from = 0; from < ranks; from++)
			sum += word(salt, from, 0, i);
		expect("all-reduce", i, in[i], sum);
	}
}

static void all_to_all(int count, int salt)
{
	for (int to = 0; to < ranks; to++)
		fill(out + to * count, count, salt, to);
	MPI_Alltoall(out, count, MPI_UNSIGNED, in, count, MPI_UNSIGNED, MPI_COMM_WORLD);
	for (int from = 0; from < ranks; from++)
		check("all-to-all", in + from * count, count, salt, from, rank);
}

int main(int argc, char **argv)
{
	int salt = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
		out = calloc(ranks * sizes[i], sizeof(*out));
		in = calloc(ranks * sizes[i], sizeof(*in));
		if (!out || !in)
			MPI_Abort(MPI_COMM_WORLD, 1);
		point_to_point(sizes[i], salt++);
		broadcast(sizes[i], salt++);
		all_reduce(sizes[i], salt++);
		all_to_all(sizes[i], salt++);
		free(out);
		free(in);
	}
	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == 0)
		printf("%d ranks agree\n", ranks);
	return MPI_Finalize();
}
