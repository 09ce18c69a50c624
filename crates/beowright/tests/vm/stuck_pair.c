/* Holds a queue pair in the error state, as a job does whose peer has gone. */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    struct ibv_context *device = ibv_open_device(ibv_get_device_list(NULL)[0]);
    struct ibv_cq *queue = ibv_create_cq(device, 2, NULL, NULL, 0);
    struct ibv_qp_init_attr shape = {.send_cq = queue, .recv_cq = queue, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    struct ibv_qp *pair = ibv_create_qp(ibv_alloc_pd(device), &shape);
    struct ibv_qp_attr opened = {.qp_state = IBV_QPS_INIT, .port_num = 1}, failed = {.qp_state = IBV_QPS_ERR};
    if (ibv_modify_qp(pair, &opened, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) != 0) return 1;
    if (ibv_modify_qp(pair, &failed, IBV_QP_STATE) != 0) return 2;
    puts("stuck");
    fflush(stdout);
    return pause();
}
