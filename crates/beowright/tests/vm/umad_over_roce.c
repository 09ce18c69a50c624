// Preloaded, it lets a program that speaks InfiniBand use the umad device of a Soft-RoCE port. That has only the
// queue pair for general services, and needs a GID. So each request goes to the port's own kernel as one for counters.
// All layouts are the kernel's own, so a field that the program has misplaced arrives wrong.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <rdma/ib_user_mad.h>
#include <rdma/rdma_user_ioctl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { COUNTERS = 4, CLASS = sizeof(struct ib_user_mad_hdr_old) + 1, SIZE = sizeof(struct ib_user_mad_hdr_old) + 256 };
static int device = -1;
static char class;

int ioctl(int file, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (request == IB_USER_MAD_REGISTER_AGENT) {
        struct ib_user_mad_reg_req *registration = argument;
        registration->qpn = 1;
        registration->mgmt_class = COUNTERS;
        device = file;
    }
    return syscall(SYS_ioctl, file, request, argument);
}

// With LOSE, the request goes to a queue pair that is not there, and the kernel gives up a hundred times sooner.
ssize_t write(int file, const void *bytes, size_t size) {
    if (file != device || size != SIZE) return syscall(SYS_write, file, bytes, size);
    union { struct ib_user_mad_hdr_old header; char bytes[SIZE]; } packet;
    memcpy(&packet, bytes, SIZE);
    class = packet.bytes[CLASS];
    packet.bytes[CLASS] = COUNTERS;
    packet.header.qpn = htonl(getenv("LOSE") ? 0xfffff : 1);
    packet.header.qkey = htonl(0x80010000);
    packet.header.grh_present = 1;
    packet.header.hop_limit = 1;
    inet_pton(AF_INET6, getenv("GID"), packet.header.gid);
    if (getenv("LOSE")) packet.header.timeout_ms /= 100;
    ssize_t sent = syscall(SYS_write, file, &packet, size);
    dprintf(2, "umad: sent %zd\n", sent);
    return sent;
}

ssize_t read(int file, void *bytes, size_t size) {
    ssize_t got = syscall(SYS_read, file, bytes, size);
    if (file == device && got > CLASS) {
        ((char *)bytes)[CLASS] = class;
        dprintf(2, "umad: got %zd with status %u\n", got, ((struct ib_user_mad_hdr_old *)bytes)->status);
    }
    return got;
}
