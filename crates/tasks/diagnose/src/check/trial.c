/* The job of `check --deep`. Its ranks must find each other, and each says how its neighbours' messages came. */
#include <glob.h>
#include <linux/tcp.h>
#include <mpi.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Too large for a library to send before the receiver asks for it. */
enum { LARGE = 1 << 20, NAME = 256 };

/* What the kernel has counted tells the transport, whatever the library claims. */
static long long received_over_tcp(void) {
    long long bytes = 0;
    glob_t open_files = {0};
    glob("/proc/self/fd/*", 0, NULL, &open_files);
    for (size_t at = 0; at < open_files.gl_pathc; at++) {
        struct tcp_info info = {0};
        socklen_t size = sizeof info;
        int file = atoi(strrchr(open_files.gl_pathv[at], '/') + 1);
        if (getsockopt(file, IPPROTO_TCP, TCP_INFO, &info, &size) == 0) bytes += info.tcpi_bytes_received;
    }
    globfree(&open_files);
    return bytes;
}

static void pass_on(const char *host, int to, int from) {
    static char sent[LARGE], got[LARGE];
    strcpy(sent, host);
    long long before = received_over_tcp();
    MPI_Sendrecv(sent, LARGE, MPI_CHAR, to, 0, got, LARGE, MPI_CHAR, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    printf("way %s %s %s\n", got, host, received_over_tcp() - before > LARGE / 2 ? "tcp" : "other");
    /* A peer that ends closes its connection, and its count goes with it. */
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    int rank, ranks, one = 1, sum = 0;
    char host[NAME] = "";
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    gethostname(host, NAME - 1);
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    if (ranks > 1) pass_on(host, next, previous);
    if (ranks > 2) pass_on(host, previous, next);
    printf("proof %s %d\n", host, sum);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
