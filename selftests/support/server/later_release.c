// SPDX-License-Identifier: GPL-2.0-only
/*
 * Linked around yonderd's objects, this makes the server of a later release:
 * it also speaks the next protocol, and offers features that no module knows.
 */
#include <rdma/rdma_cma.h>

#include "server/control/control.h"

#define LATER_FEATURES	0xffff000000000000ULL

typeof(rdma_accept) __real_rdma_accept, __wrap_rdma_accept;
typeof(serve_hello) __real_serve_hello, __wrap_serve_hello;

int __wrap_rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *param)
{
	struct yonder_wire_accept *answer = (void *)param->private_data;

	answer->version_max = cpu_to_le16(YONDER_WIRE_VERSION + 1);
	return __real_rdma_accept(id, param);
}

int __wrap_serve_hello(struct request *req)
{
	struct yonder_wire_challenge *challenge = &req->session->challenge;
	int err;

	challenge->features = cpu_to_le64(LATER_FEATURES);
	err = __real_serve_hello(req);
	log_line("offered the features %#llx", le64_to_cpu(challenge->features));
	return err;
}
