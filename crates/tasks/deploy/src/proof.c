/* Every rank adds one to a sum, which passes through Slurm's PMIx, munge and the network. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int one = 1, sum = 0;
    char host[256] = "";
    MPI_Init(&argc, &argv);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    gethostname(host, sizeof host - 1);
    printf("proof %s %d\n", host, sum);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
