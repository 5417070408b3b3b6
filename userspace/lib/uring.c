// SPDX-License-Identifier: MIT
/*
 * Batches as io_uring commands.
 *
 * Linux 6.12 copies nothing but the cmd_op of a command that waits in a chain of links,
 * unless it is to go to a worker. Where the module says so, the cmd_op therefore names another
 * copy. Nothing here learns when a command has ended, so copies are shared, and last for good.
 */

#include <linux/io_uring.h>
#include <pthread.h>
#include <sys/mman.h>
#include <yonder/uring.h>

#include "internal.h"

/*
 * IORING_OP_URING_CMD, and where its cmd_op and cmd are in an SQE. A distribution's
 * headers may be older than its kernel: Ubuntu 22.04's lack all three.
 */
#define URING_CMD_OPCODE	46
#define SQE_CMD_OP_OFFSET	8
#define SQE_CMD_OFFSET		48

/* An open-addressed table, below the address at which programs are linked. */
#define COPIES_BITS		14
#define COPIES			(1U << COPIES_BITS)
#define COPIES_ADDRESS		0x300000
#define PROBES			16

/* NULL if they are not needed, or no memory is to be had at a low enough address. */
static struct yonder_submit *copies;
static bool kernel_keeps_commands;

static void copies_map(void)
{
	const size_t size = COPIES * sizeof(*copies);
	struct yonder_version version;
	void *table;

	if (yonder_module_version(&version))
		return;
	kernel_keeps_commands = !(version.features & YONDER_FEATURE_URING_COPY);
	if (kernel_keeps_commands)
		return;

	table = mmap((void *)COPIES_ADDRESS, size, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (table == MAP_FAILED)
		return;
	if ((uintptr_t)table + size <= YONDER_URING_COPY_MASK)
		copies = table;
	else
		munmap(table, size);
}

/* Whether @copy now equals @req. It is free while its ops are zero, and ready once nr is not. */
static bool copy_holds(struct yonder_submit *copy, const struct yonder_submit *req)
{
	__u64 ops = __atomic_load_n(&copy->ops, __ATOMIC_RELAXED);

	if (!ops && __atomic_compare_exchange_n(&copy->ops, &ops, req->ops, false, __ATOMIC_RELAXED,
						__ATOMIC_RELAXED)) {
		copy->flags = req->flags;
		__atomic_store_n(&copy->nr, req->nr, __ATOMIC_RELEASE);
		return true;
	}
	return ops == req->ops && __atomic_load_n(&copy->nr, __ATOMIC_ACQUIRE) == req->nr &&
	       copy->flags == req->flags;
}

/* NULL if there is no room for one. */
static const struct yonder_submit *copy_of(const struct yonder_submit *req)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint64_t hash = (req->ops ^ (uint64_t)req->nr << 48) * 0x9e3779b97f4a7c15ULL;

	pthread_once(&once, copies_map);
	for (unsigned int i = 0; copies && req->ops && req->nr && i < PROBES; i++) {
		struct yonder_submit *copy = &copies[((hash >> (64 - COPIES_BITS)) + i) % COPIES];

		if (copy_holds(copy, req))
			return copy;
	}
	return NULL;
}

static void prep_command(struct io_uring_sqe *sqe, int fd, void *ops, uint32_t nr, uint32_t flags)
{
	struct yonder_submit req = { .ops = (uintptr_t)ops, .nr = nr, .flags = flags };
	const struct yonder_submit *copy = copy_of(&req);
	uint32_t command = copy ? YONDER_URING_COPY | (uintptr_t)copy : YONDER_IOC_SUBMIT;

	memset(sqe, 0, sizeof(*sqe));
	sqe->opcode = URING_CMD_OPCODE;
	sqe->flags = copy || kernel_keeps_commands ? 0 : IOSQE_ASYNC;
	sqe->fd = fd;
	memcpy((char *)sqe + SQE_CMD_OP_OFFSET, &command, sizeof(command));
	memcpy((char *)sqe + SQE_CMD_OFFSET, &req, sizeof(req));
}

void yonder_prep_uring(struct io_uring_sqe *sqe, int fd, struct yonder_op *ops, unsigned int nr)
{
	prep_command(sqe, fd, ops, nr, 0);
}

void yonder_prep_region_uring(struct io_uring_sqe *sqe, int fd, struct yonder_io *ios,
			      unsigned int nr)
{
	prep_command(sqe, fd, ios, nr, YONDER_SUBMIT_REGION);
}
