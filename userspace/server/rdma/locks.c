// SPDX-License-Identifier: GPL-2.0-only
/* The lock table. In the NIC's own memory, a CAS needs no trip over PCIe. */

#include <errno.h>
#include <sys/mman.h>
#include <linux/kernel.h>
#include <linux/sizes.h>
#include <yonder/redo.h>

#include "../log.h"
#include "nic.h"

#define GROUP_BYTES	(YONDER_LOCK_GROUP_WORDS * sizeof(u64))
#define ACCESS		(IBV_ACCESS_LOCAL_WRITE | NIC_REMOTE_ACCESS)

/* Every fence reads it all. */
#define TABLE_MAX	SZ_256K

static int zero_device_memory(struct ibv_dm *dm, size_t size)
{
	static const u64 zeros[512];
	int err = 0;

	for (size_t at = 0; at < size && !err; at += sizeof(zeros))
		err = ibv_memcpy_to_dm(dm, at, zeros, min(size - at, sizeof(zeros)));
	return -err;
}

static int create_on_device(struct locks *locks, const struct nic *nic)
{
	struct ibv_alloc_dm_attr attr = {
		.length = ALIGN_DOWN(min_t(u64, nic->attr.max_dm_size, TABLE_MAX), GROUP_BYTES),
		.log_align_req = ilog2(GROUP_BYTES),
	};
	struct ibv_dm *dm = NULL;
	int err;

	if (!attr.length)
		return -EOPNOTSUPP;
	/* Other programs may have some of it. */
	while (attr.length && !(dm = ibv_alloc_dm(nic->context, &attr)))
		attr.length = ALIGN_DOWN(attr.length / 2, GROUP_BYTES);
	if (!dm)
		return -ENOMEM;

	err = zero_device_memory(dm, attr.length);
	if (!err) {
		locks->mr = ibv_reg_dm_mr(nic->store_pd, dm, 0, attr.length,
					  ACCESS | IBV_ACCESS_ZERO_BASED);
		err = locks->mr ? 0 : -(errno ?: EIO);
	}
	if (err) {
		ibv_free_dm(dm);
		return err;
	}
	locks->dm = dm;
	locks->size = attr.length;
	return 0;
}

static int create_on_host(struct locks *locks, const struct nic *nic)
{
	int err;

	locks->size = TABLE_MAX;
	locks->memory = mmap(NULL, locks->size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (locks->memory == MAP_FAILED)
		return log_error(errno, "cannot map the lock table: %m");
	locks->mr = ibv_reg_mr_iova(nic->store_pd, locks->memory, locks->size, 0, ACCESS);
	if (locks->mr)
		return 0;
	err = log_error(EIO, "cannot register the lock table with %s: %m", nic_name(nic));
	munmap(locks->memory, locks->size);
	return err;
}

int locks_create(struct locks *locks, const struct nic *nic, enum locks_place place)
{
	int err;

	*locks = (struct locks){};
	if (place == LOCKS_HOST)
		return create_on_host(locks, nic);

	err = create_on_device(locks, nic);
	if (!err)
		return 0;
	if (place == LOCKS_AUTO)
		return create_on_host(locks, nic);
	return log_error(-err, "cannot keep the locks in %s: %s; use --locks auto or host",
			 nic_name(nic),
			 err == -EOPNOTSUPP ? "it has no device memory" : strerror(-err));
}

void locks_destroy(struct locks *locks)
{
	ibv_dereg_mr(locks->mr);
	if (locks->dm)
		ibv_free_dm(locks->dm);
	else
		munmap(locks->memory, locks->size);
}
