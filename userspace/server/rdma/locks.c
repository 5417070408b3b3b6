// SPDX-License-Identifier: GPL-2.0-only
/* The lock table. In the NIC's own memory, a CAS needs no trip over PCIe. */

#include <errno.h>
#include <sys/mman.h>
#include <linux/kernel.h>
#include <linux/sizes.h>
#include <yonder/redo.h>

#include "rdma/locks.h"
#include "util/log.h"

#define GROUP_BYTES	(YONDER_LOCK_GROUP_WORDS * sizeof(u64))
#define ACCESS		(NIC_ACCESS | IBV_ACCESS_REMOTE_ATOMIC)

#define INSTEAD_OF_DEVICE	"use --locks host, or auto with threads"
#define USE_SERVED	"use --locks auto with --threads above 0, which needs no atomics"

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
		return -ENXIO;
	/* Other programs may have some of it. */
	while (attr.length && !(dm = ibv_alloc_dm(nic->context, &attr)))
		attr.length = ALIGN_DOWN(attr.length / 2, GROUP_BYTES);
	if (!dm)
		return -ENOMEM;

	err = zero_device_memory(dm, attr.length);
	if (!err) {
		locks->mr = ibv_reg_dm_mr(nic->store_pd, dm, 0, attr.length,
					  ACCESS | IBV_ACCESS_ZERO_BASED);
		err = locks->mr ? 0 : -EIO;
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
	locks->size = TABLE_MAX;
	locks->memory = mmap(NULL, locks->size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (locks->memory == MAP_FAILED)
		return -ENOMEM;
	locks->mr = ibv_reg_mr_iova(nic->store_pd, locks->memory, locks->size, 0, ACCESS);
	if (locks->mr)
		return 0;
	munmap(locks->memory, locks->size);
	return -ENOMEM;
}

static void destroy_table(struct locks *locks)
{
	ibv_dereg_mr(locks->mr);
	if (locks->dm)
		ibv_free_dm(locks->dm);
	else
		munmap(locks->memory, locks->size);
}

static int open_table(struct locks *locks, struct nic *nic, const struct loopback_path *path,
		      int (*create)(struct locks *locks, const struct nic *nic))
{
	int err;

	*locks = (struct locks){};
	err = create(locks, nic);
	if (err)
		return err;
	err = loopback_open(&locks->loopback, nic, path, locks->mr->rkey);
	if (err) {
		destroy_table(locks);
		return err;
	}
	locks->nic = nic;
	return 0;
}

static const char *explain(int err)
{
	switch (err) {
	case -ENXIO:
		return "it has no device memory";
	case -ENETDOWN:
		return "its port is down";
	case -EPROTO:
		return "atomics on it fail their test";
	default:
		return strerror(-err);
	}
}

int locks_open(struct locks *locks, struct nic *nic, const struct loopback_path *path,
	       enum locks_place place)
{
	int err;

	if (nic->attr.orig_attr.atomic_cap == IBV_ATOMIC_NONE) {
		log_limited("cannot keep the locks in %s: it has no RDMA atomics; %s", nic->name,
			    USE_SERVED);
		return -EOPNOTSUPP;
	}
	if (place != LOCKS_HOST) {
		err = open_table(locks, nic, path, create_on_device);
		if (!err)
			return 0;
		if (place == LOCKS_DEVICE || err != -ENXIO)
			log_limited("cannot keep the locks in the memory of %s: %s; %s", nic->name,
				    explain(err),
				    place == LOCKS_DEVICE ? INSTEAD_OF_DEVICE :
							    "trying host memory");
		if (place == LOCKS_DEVICE)
			return err;
	}
	err = open_table(locks, nic, path, create_on_host);
	if (err)
		log_limited("cannot keep the locks in host memory for %s: %s; %s", nic->name,
			    explain(err), USE_SERVED);
	return err;
}

void locks_close(struct locks *locks)
{
	loopback_close(&locks->loopback);
	destroy_table(locks);
	locks->nic = NULL;
}

static int probe_device(struct ibv_device *device, enum locks_place place)
{
	struct ibv_context *context = ibv_open_device(device);
	struct locks locks;
	struct nic nic;
	int err;

	if (!context)
		return log_error(ENODEV, "cannot open %s: %m", ibv_get_device_name(device));
	err = nic_open(&nic, context, 0);
	if (err)
		goto close_context;
	err = locks_open(&locks, &nic, &(struct loopback_path){}, place);
	if (!err)
		locks_close(&locks);
	nic_close(&nic);
close_context:
	ibv_close_device(context);
	return err;
}

int locks_probe(enum locks_place place)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	int err = -ENODEV;

	if (!devices)
		return log_error(ENODEV, "cannot list the RDMA devices: %m");
	for (int i = 0; devices[i] && err; i++)
		err = probe_device(devices[i], place);
	ibv_free_device_list(devices);
	return err;
}
