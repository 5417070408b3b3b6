// SPDX-License-Identifier: GPL-2.0-only
/*
 * habits: finds out by trying what rxe0 allows and does, and prints a line for each
 * habit. It knows nothing of the strict NIC; selftests/guest/harness/strict_nic.sh
 * has the right answers.
 */

#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <netinet/ether.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "support/must.h"
#include "poster.h"

#define ACCESS	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define PAGE	4096
/* A queue that takes this many requests is taken to have no end. */
#define ENDLESS	(4 * POSTER_DEPTH)

/* For a call that gives a pointer, or NULL and errno. */
#define need(call)	need_at(__LINE__, #call, call)

/* A requester, in the kernel or in this program, and the queue pair that answers it. */
struct link {
	int poster;
	struct ibv_qp *requester;
	struct ibv_qp *responder;
};

static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_mr *source, *target;
static struct poster_peer self;

static const struct ibv_qp_cap small_cap = { 1, 1, 1, 1, 0 };

static void *need_at(int line, const char *call, void *result)
{
	if (!result)
		die_at(__FILE__, line, "%s: %m", call);
	return result;
}

static struct ibv_mr *register_page(void)
{
	void *page = need(aligned_alloc(PAGE, PAGE));

	return need(ibv_reg_mr_iova(pd, memset(page, 0, PAGE), PAGE, 0, ACCESS));
}

static void free_page(struct ibv_mr *mr)
{
	void *page = mr->addr;

	must(-ibv_dereg_mr(mr));
	free(page);
}

static size_t bytes_written(const struct ibv_mr *mr)
{
	const volatile __u8 *bytes = mr->addr;
	size_t count = 0;

	while (count < PAGE && bytes[count] == POSTER_BYTE)
		count++;
	return count;
}

static struct ibv_qp *create_qp(struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC, .send_cq = cq, .recv_cq = cq, .cap = cap,
	};

	return ibv_create_qp(pd, &attr);
}

static int connect_qp(struct ibv_qp *qp, __u32 peer, __u8 reads_out, __u8 reads_in)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = ACCESS,
		.path_mtu = IBV_MTU_1024, .dest_qp_num = peer, .timeout = 17, .retry_cnt = 7,
		.max_rd_atomic = reads_out, .max_dest_rd_atomic = reads_in,
		.ah_attr = { .is_global = 1, .port_num = 1 },
		.ah_attr.grh = { .sgid_index = self.gid_index, .hop_limit = 1 },
	};
	int err;

	memcpy(attr.ah_attr.grh.dgid.raw, self.gid, sizeof(self.gid));
	must(-ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	err = ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
			    IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	if (err)
		return err;
	attr.qp_state = IBV_QPS_RTS;
	return ibv_modify_qp(qp, &attr,
			     IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			     IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

enum limit { SEND_WR, WIDE_SEND_WR, RECV_WR, SEND_SGE, RECV_SGE, INLINE, READS_OUT, READS_IN };

/* Gives the error for a queue pair that asks for @value of that limit, or 0. */
static int try_limit(enum limit limit, __u32 value)
{
	struct ibv_qp_cap cap = {
		.max_send_wr = limit == SEND_WR || limit == WIDE_SEND_WR ? value : 1,
		.max_recv_wr = limit == RECV_WR ? value : 1,
		.max_send_sge = limit == SEND_SGE ? value : 1,
		.max_recv_sge = limit == RECV_SGE ? value : 1,
		.max_inline_data = limit == INLINE ? value : 0,
	};
	struct ibv_qp *qp;
	int err = 0;

	if (limit == WIDE_SEND_WR)
		cap.max_send_sge = 6;
	qp = create_qp(cap);
	if (!qp)
		return errno;
	if (limit == READS_OUT)
		err = connect_qp(qp, qp->qp_num, value, 1);
	else if (limit == READS_IN)
		err = connect_qp(qp, qp->qp_num, 1, value);
	must(-ibv_destroy_qp(qp));
	return err;
}

/* Prints the most that is allowed, and the error for one more. */
static void find_limit(const char *name, enum limit limit, __u32 highest)
{
	__u32 allowed = 1, refused = highest;

	if (!try_limit(limit, highest)) {
		printf("%s: any\n", name);
		return;
	}
	while (refused - allowed > 1) {
		__u32 middle = (allowed + refused) / 2;

		if (try_limit(limit, middle))
			refused = middle;
		else
			allowed = middle;
	}
	printf("%s: %u, then %s\n", name, allowed, strerrorname_np(try_limit(limit, refused)));
}

static struct link link_open(bool kernel)
{
	struct link link = { .poster = -1, .responder = need(create_qp(small_cap)) };
	struct ibv_qp_cap cap = { POSTER_DEPTH, 1, POSTER_SGES, 1, POSTER_INLINE };
	struct poster_peer peer = self;
	int number;

	memset(target->addr, 0, PAGE);
	peer.qp_number = link.responder->qp_num;
	if (kernel) {
		link.poster = open("/dev/poster", O_RDWR | O_CLOEXEC);
		number = link.poster < 0 ? -1 : ioctl(link.poster, POSTER_CONNECT, &peer);
		if (number < 0)
			die("/dev/poster: %m");
	} else {
		link.requester = need(create_qp(cap));
		must(-connect_qp(link.requester, peer.qp_number, 1, 1));
		number = link.requester->qp_num;
	}
	must(-connect_qp(link.responder, number, 1, 1));
	return link;
}

static void link_close(struct link *link)
{
	if (link->requester)
		must(-ibv_destroy_qp(link->requester));
	else
		close(link->poster);
	must(-ibv_destroy_qp(link->responder));
}

static int link_post(struct link *link, struct poster_request request)
{
	struct ibv_sge sges[POSTER_SGES + 1];
	struct ibv_send_wr *bad, wr = {
		.sg_list = sges,
		.num_sge = request.sges,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = (request.signaled ? IBV_SEND_SIGNALED : 0) |
			      (request.inlined ? IBV_SEND_INLINE : 0),
		.wr.rdma = { request.address, request.rkey },
	};

	if (!link->requester)
		return ioctl(link->poster, POSTER_POST, &request) ? errno : 0;

	for (__u32 i = 0; i < request.sges; i++)
		sges[i] = (struct ibv_sge){
			.addr = request.inlined ? (uintptr_t)source->addr : 0,
			.length = request.length,
			.lkey = source->lkey,
		};
	if (request.atomic) {
		sges[0].addr = POSTER_BYTES;
		wr.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
		wr.wr.atomic = (typeof(wr.wr.atomic)){ .compare_add = 1, .rkey = request.rkey };
	}
	return ibv_post_send(link->requester, &wr, &bad);
}

/* Waits for a completion, and gives its status. */
static int link_poll(struct link *link)
{
	double start = now();
	struct ibv_wc wc;

	do {
		int status = link->requester ? -1 : ioctl(link->poster, POSTER_POLL);

		if (status >= 0)
			return status;
		if (link->requester && ibv_poll_cq(cq, 1, &wc) == 1)
			return wc.status;
	} while (keep_polling(start));
	die("a request does not complete");
}

/* Prints what becomes of one request to @mr, on a link of its own. */
static void try_request(const char *name, bool kernel, struct poster_request request,
			const struct ibv_mr *mr)
{
	struct link link = link_open(kernel);
	int err, status;

	request.signaled = true;
	err = link_post(&link, request);
	status = err ? 0 : link_poll(&link);
	printf("%s %s: ", kernel ? "kernel" : "program", name);
	if (err)
		printf("%s\n", strerrorname_np(err));
	else if (status)
		printf("%s\n", ibv_wc_status_str(status));
	else if (request.atomic)
		printf("adds %llu\n", *(__u64 *)mr->addr);
	else
		printf("writes %zu\n", bytes_written(mr));
	link_close(&link);
}

static void try_requests(bool kernel)
{
	const struct poster_request write = { .rkey = target->rkey, .length = 8, .sges = 1 };
	struct poster_request request = write;

	request.atomic = true;
	try_request("atomic", kernel, request, target);
	request = write;
	request.sges = POSTER_SGES;
	try_request("write", kernel, request, target);
	request.sges++;
	if (kernel)
		try_request("write, an entry too many", kernel, request, target);
	request = write;
	request.inlined = true;
	request.length = POSTER_INLINE;
	try_request("inline write", kernel, request, target);
	request.length++;
	if (kernel)
		try_request("inline write, a byte too many", kernel, request, target);
}

/* Writes a byte at a time, from @next on, and lets each land. Only the third is signaled. */
static int fill_queue(struct link *link, int *next)
{
	struct poster_request request = { .rkey = target->rkey, .length = 1, .sges = 1 };

	for (; *next < ENDLESS; ++*next) {
		double start = now();
		int err;

		request.address = *next;
		request.signaled = *next == 2;
		err = link_post(link, request);
		if (err)
			return err;
		while (bytes_written(target) <= *next)
			if (!keep_polling(start))
				die("a write does not land");
	}
	return 0;
}

static void try_queue(bool kernel)
{
	struct link link = link_open(kernel);
	int posted = 0, err = fill_queue(&link, &posted), before = posted;

	must(-link_poll(&link));
	fill_queue(&link, &posted);
	printf("%s queue: ", kernel ? "kernel" : "program");
	if (err)
		printf("%d, then %s; %d after a poll\n", before, strerrorname_np(err),
		       posted - before);
	else
		printf("frees itself\n");
	link_close(&link);
}

static void try_keys(void)
{
	struct ibv_mr *first = register_page(), *second = register_page();
	__u32 first_key = first->rkey, second_key = second->rkey;
	struct poster_request late = { .rkey = second_key, .length = 8, .sges = 1 };

	free_page(first);
	free_page(second);
	first = register_page();
	second = register_page();
	printf("keys: %s\n", first->rkey == second_key && second->rkey == first_key ?
			     "last in, first out" : "new");
	try_request("write with a freed key", true, late, first);
	free_page(first);
	free_page(second);
}

static void open_device(void)
{
	struct ibv_device **devices = need(ibv_get_device_list(NULL));
	struct ibv_context *context = need(ibv_open_device(need(devices[0])));
	struct ibv_gid_entry gid;

	/* The GID of an IPv4 address starts with zeros. */
	do
		must(-ibv_query_gid_ex(context, 1, ++self.gid_index, &gid, 0));
	while (gid.gid.global.subnet_prefix);
	memcpy(self.gid, gid.gid.raw, sizeof(self.gid));
	memcpy(self.mac, need(ether_aton(need(getenv("GUEST_MAC")))), sizeof(self.mac));

	pd = need(ibv_alloc_pd(context));
	cq = need(ibv_create_cq(context, ENDLESS, NULL, NULL, 0));
	source = register_page();
	target = register_page();
	memset(source->addr, POSTER_BYTE, POSTER_BYTES);
	ibv_free_device_list(devices);
}

static void print_attributes(void)
{
	struct ibv_device_attr attr;

	must(-ibv_query_device(pd->context, &attr));
	printf("advertises: %d requests, %d entries, %d reads out, %d in, %s\n", attr.max_qp_wr,
	       attr.max_sge, attr.max_qp_init_rd_atom, attr.max_qp_rd_atom,
	       attr.atomic_cap == IBV_ATOMIC_NONE ? "no atomics" : "atomics");
}

int main(void)
{
	setlinebuf(stdout);
	open_device();
	print_attributes();
	find_limit("send requests", SEND_WR, 40000);
	find_limit("send requests of 6 entries", WIDE_SEND_WR, 40000);
	find_limit("receive requests", RECV_WR, 40000);
	find_limit("send entries", SEND_SGE, 64);
	find_limit("receive entries", RECV_SGE, 64);
	find_limit("inline bytes", INLINE, 2048);
	find_limit("reads out", READS_OUT, 255);
	find_limit("reads in", READS_IN, 255);
	for (int kernel = 1; kernel >= 0; kernel--) {
		try_requests(kernel);
		try_queue(kernel);
	}
	try_keys();
	return 0;
}
