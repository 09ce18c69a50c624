/* The MPI side of `bench mpi` and `bench scale`. Rank 0 prints each result as a line of words. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <glob.h>
#include <linux/tcp.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
enum { LARGE = 4 << 20, MOST_TRIPS = 20000, MORE = 1, LAST = 2, LINE = 256 };

static int rank, ranks;

static double number_in(const char *folder, const char *name, const char *format) {
    char path[512];
    double number = 0;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "r");
    if (file && fscanf(file, format, &number) != 1) number = 0;
    if (file) fclose(file);
    return number;
}

/* Seconds for which this thread has been ready to run, and had no CPU. */
static double cpu_wait(void) { return number_in("/proc/thread-self", "schedstat", "%*f %lf") / 1e9; }

/* MPI's own barrier spins, and would take the CPU from ranks that are still at work. */
static void rest_until_all_arrive(void) {
    MPI_Request request;
    int done = 0;
    MPI_Ibarrier(WORLD, &request);
    while (MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done) usleep(1000);
}

/* What the kernel has counted. This tells the transport, whatever the library claims. */
struct traffic {
    double tcp, rdma, rdma_gigabits;
    char address[64], busiest_port[64], infiniband_port[64];
};

static void count_tcp(struct traffic *seen) {
    glob_t files;
    double most = 0;
    if (glob("/proc/self/fd/*", 0, NULL, &files) != 0) return;
    for (size_t at = 0; at < files.gl_pathc; at++) {
        int file = atoi(strrchr(files.gl_pathv[at], '/') + 1);
        struct tcp_info info = {0};
        struct sockaddr_in local = {0};
        socklen_t info_size = sizeof info, local_size = sizeof local;
        if (getsockopt(file, IPPROTO_TCP, TCP_INFO, &info, &info_size) != 0) continue;
        seen->tcp += info.tcpi_bytes_received;
        /* A connection that has been quiet for a while belongs to an earlier partner. */
        double recent = info.tcpi_bytes_received / (1.0 + info.tcpi_last_data_recv);
        if (recent > most && getsockname(file, (struct sockaddr *)&local, &local_size) == 0 &&
            local.sin_family == AF_INET) {
            most = recent;
            inet_ntop(AF_INET, &local.sin_addr, seen->address, sizeof seen->address);
        }
    }
    globfree(&files);
}

static void count_rdma(struct traffic *seen) {
    enum { ACTIVE = 4, MOST_PORTS = 64 };
    static double earlier[MOST_PORTS];
    glob_t ports;
    double most = 0;
    if (glob("/sys/class/infiniband/*/ports/*", 0, NULL, &ports) != 0) return;
    for (size_t at = 0; at < ports.gl_pathc && at < MOST_PORTS; at++) {
        const char *port = ports.gl_pathv[at];
        char device[48] = "", name[64];
        sscanf(port, "/sys/class/infiniband/%47[^/]", device);
        snprintf(name, sizeof name, "%s:%.8s", device, strrchr(port, '/') + 1);
        /* The counter is in words of four bytes. */
        double bytes = 4 * number_in(port, "counters/port_rcv_data", "%lf");
        seen->rdma += bytes;
        if (bytes - earlier[at] > most) {
            most = bytes - earlier[at];
            strcpy(seen->busiest_port, name);
            seen->rdma_gigabits = number_in(port, "rate", "%lf");
        }
        earlier[at] = bytes;
        /* An Ethernet port has no subnet manager. */
        if (number_in(port, "state", "%lf") == ACTIVE && number_in(port, "sm_lid", "%lf") > 0)
            strcpy(seen->infiniband_port, name);
    }
    globfree(&ports);
}

static struct traffic count_traffic(void) {
    struct traffic seen = {0, 0, 0, "-", "-", "-"};
    count_tcp(&seen);
    count_rdma(&seen);
    return seen;
}

static int rising(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Sends messages to and fro for that long. Returns their number, and leaves each one's time in `times`, sorted. */
static int serve(int peer, char *message, int size, double seconds, double *times) {
    double end = MPI_Wtime() + seconds;
    int trips = 0;
    for (int tag = MORE; tag == MORE; trips++) {
        double start = MPI_Wtime();
        tag = trips + 1 == MOST_TRIPS || (trips > 0 && start > end) ? LAST : MORE;
        MPI_Send(message, size, MPI_CHAR, peer, tag, WORLD);
        MPI_Recv(message, size, MPI_CHAR, peer, tag, WORLD, MPI_STATUS_IGNORE);
        times[trips] = (MPI_Wtime() - start) / 2;
    }
    qsort(times, trips, sizeof *times, rising);
    return trips;
}

static void send_back(int peer, char *message, int size) {
    MPI_Status status;
    do {
        MPI_Recv(message, size, MPI_CHAR, peer, MPI_ANY_TAG, WORLD, &status);
        MPI_Send(message, size, MPI_CHAR, peer, status.MPI_TAG, WORLD);
    } while (status.MPI_TAG == MORE);
}

static void ping_pong(int server, int other, char *line) {
    static char message[LARGE];
    static double times[MOST_TRIPS];
    double began = MPI_Wtime(), waited = -cpu_wait(), other_waited;
    memset(message, 1, sizeof message);
    if (rank == other) {
        send_back(server, message, 8);
        send_back(server, message, LARGE);
        waited += cpu_wait();
        MPI_Send(&waited, 1, MPI_DOUBLE, server, 0, WORLD);
        return;
    }
    int trips = serve(other, message, 8, 0.2, times);
    double latency = times[trips / 2];
    struct traffic before = count_traffic();
    double half = serve(other, message, LARGE, 0.5, times) * (LARGE / 2.0);
    struct traffic after = count_traffic();
    MPI_Recv(&other_waited, 1, MPI_DOUBLE, other, 0, WORLD, MPI_STATUS_IGNORE);
    waited = (waited + cpu_wait() + other_waited) / (MPI_Wtime() - began);
    const char *way = after.tcp - before.tcp > half ? "tcp" : after.rdma - before.rdma > half ? "rdma" : "unseen";
    snprintf(line, LINE, "pair %d %d %g %g %g %s %.20s %.56s %g %.56s", server, other, latency, LARGE / times[0],
             waited < 1 ? waited : 1, way, after.address, after.busiest_port, after.rdma_gigabits,
             after.infiniband_port);
}

/* Neighbours all at once, and then the rank that was left over. */
static void ping_pongs(void) {
    char line[LINE] = "", *lines = calloc(ranks, LINE);
    int last = ranks - 1;
    if ((rank ^ 1) < ranks) ping_pong(rank & ~1, rank | 1, line);
    rest_until_all_arrive();
    if (ranks % 2 == 1 && (rank == last || rank == 0)) ping_pong(last, 0, line);
    rest_until_all_arrive();
    MPI_Gather(line, LINE, MPI_CHAR, lines, LINE, MPI_CHAR, 0, WORLD);
    for (int at = 0; rank == 0 && at < ranks; at++) puts(lines + at * LINE);
}

static void all_reduce(int count) {
    static double times[MOST_TRIPS];
    double *mine = malloc(count * sizeof *mine), *sums = malloc(count * sizeof *sums);
    double began = MPI_Wtime(), waited = -cpu_wait(), worst[2];
    int rounds = 0, wrong = 0;
    for (int at = 0; at < count; at++) mine[at] = rank + at;
    for (int more = 1; more; rounds++) {
        double start = MPI_Wtime();
        MPI_Allreduce(mine, sums, count, MPI_DOUBLE, MPI_SUM, WORLD);
        times[rounds] = MPI_Wtime() - start;
        for (int at = 0; at < count; at++) wrong |= sums[at] != (double)ranks * at + ranks * (ranks - 1.0) / 2;
        int wish = rounds < 2 || (rounds + 1 < MOST_TRIPS && MPI_Wtime() < began + 0.3);
        MPI_Allreduce(&wish, &more, 1, MPI_INT, MPI_MIN, WORLD);
    }
    qsort(times, rounds, sizeof *times, rising);
    double own[2] = {(waited + cpu_wait()) / (MPI_Wtime() - began), wrong};
    MPI_Reduce(own, worst, 2, MPI_DOUBLE, MPI_MAX, 0, WORLD);
    if (rank == 0) printf("allreduce %d %g %g %g\n", count * 8, times[rounds / 2], worst[0], worst[1]);
}

/* The area under 4 / (1 + x * x) from 0 to 1, which is pi. A lost or doubled share of the strips shows in it. */
static void kernel(long long strips) {
    double width = 1.0 / strips, sum = 0, pi = 0, worst_wait = 0;
    MPI_Barrier(WORLD);
    double began = MPI_Wtime(), waited = -cpu_wait();
    for (long long strip = rank; strip < strips; strip += ranks) {
        double x = (strip + 0.5) * width;
        sum += 4 / (1 + x * x);
    }
    waited += cpu_wait();
    rest_until_all_arrive();
    double seconds = MPI_Wtime() - began;
    sum *= width;
    MPI_Reduce(&sum, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, WORLD);
    MPI_Reduce(&waited, &worst_wait, 1, MPI_DOUBLE, MPI_MAX, 0, WORLD);
    if (rank == 0) printf("kernel %d %g %g %.15f\n", ranks, seconds, worst_wait / seconds, pi);
}

/* Slurm orders a step's nodes as it likes, so each rank says where it is. */
static void print_hosts(void) {
    char host[LINE] = "", *hosts = calloc(ranks, LINE);
    gethostname(host, LINE - 1);
    MPI_Gather(host, LINE, MPI_CHAR, hosts, LINE, MPI_CHAR, 0, WORLD);
    for (int at = 0; rank == 0 && at < ranks; at++) printf("host %s\n", hosts + at * LINE);
}

int main(int argc, char **argv) {
    static char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    MPI_Get_library_version(library, &length);
    if (rank == 0) printf("ranks %d\nlibrary %.*s\n", ranks, (int)strcspn(library, ",\n"), library);
    print_hosts();
    if (argc == 3 && strcmp(argv[1], "kernel") == 0) kernel(atoll(argv[2]));
    if (argc == 2 && strcmp(argv[1], "messages") == 0) {
        ping_pongs();
        all_reduce(1);
        all_reduce(1 << 17);
    }
    MPI_Finalize();
    return EXIT_SUCCESS;
}
