#define _GNU_SOURCE
#include <mpi.h>
#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int one = 1, ranks;
    char host[64];
    cpu_set_t allowed;
    MPI_Init(&argc, &argv);
    MPI_Allreduce(&one, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    gethostname(host, sizeof host);
    sched_getaffinity(0, sizeof allowed, &allowed);
    printf("rank host=%s ranks=%d threads=%d cpus=%d\n", host, ranks, omp_get_max_threads(), CPU_COUNT(&allowed));
    return MPI_Finalize();
}
