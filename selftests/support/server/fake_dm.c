// SPDX-License-Identifier: GPL-2.0-only
/*
 * Preloaded into yonderd, this gives any RDMA device $FAKE_DM_SIZE bytes of
 * device memory, of which $FAKE_DM_FREE can be had. It is as strict as the real
 * thing: the CPU cannot touch it, it starts dirty, copies must be aligned, and it
 * registers only from zero. A breach aborts. With $FAKE_DM_BROKEN, atomics on it fail.
 */

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define COPY_ALIGN	4
#define ATOMIC_ALIGN	8

struct fake_dm {
	struct ibv_dm dm;
	void *memory;
	size_t length;
	bool atomic;
};

static int (*real_query)(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
			 struct ibv_device_attr_ex *attr, size_t size);

static void insist(bool condition, const char *rule)
{
	if (!condition) {
		fprintf(stderr, "fake device memory: %s\n", rule);
		abort();
	}
}

static size_t setting(const char *name)
{
	const char *value = getenv(name) ?: getenv("FAKE_DM_SIZE");

	return value ? strtoul(value, NULL, 0) : 0;
}

static int query(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
		 struct ibv_device_attr_ex *attr, size_t size)
{
	int err = real_query(context, input, attr, size);

	attr->max_dm_size = setting("FAKE_DM_SIZE");
	return err;
}

static void allow(struct fake_dm *fake, int protection)
{
	insist(!mprotect(fake->memory, fake->length, protection), "mprotect() failed");
}

static int copy_to(struct ibv_dm *dm, uint64_t offset, const void *from, size_t len)
{
	struct fake_dm *fake = (struct fake_dm *)dm;

	insist(!(offset % COPY_ALIGN) && !(len % COPY_ALIGN), "a copy must be aligned");
	insist(offset + len <= fake->length, "a copy must stay inside");
	allow(fake, PROT_READ | PROT_WRITE);
	memcpy(fake->memory + offset, from, len);
	allow(fake, PROT_NONE);
	return 0;
}

static int copy_from(void *to, struct ibv_dm *dm, uint64_t offset, size_t len)
{
	insist(false, "the CPU is not atomic with the NIC, so it must not read locks");
	return 0;
}

static struct ibv_dm *alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
	struct fake_dm *fake;

	insist(attr->length && attr->length <= setting("FAKE_DM_SIZE"), "the length is wrong");
	if (attr->length > setting("FAKE_DM_FREE")) {
		errno = ENOMEM;
		return NULL;
	}
	fake = malloc(sizeof(*fake));
	insist(fake, "malloc() failed");
	*fake = (struct fake_dm){
		.dm = { .context = context, .memcpy_to_dm = copy_to, .memcpy_from_dm = copy_from },
		.memory = mmap(NULL, attr->length, PROT_READ | PROT_WRITE,
			       MAP_SHARED | MAP_ANONYMOUS, -1, 0),
		.length = attr->length,
		.atomic = 1U << attr->log_align_req >= ATOMIC_ALIGN,
	};
	insist(fake->memory != MAP_FAILED, "mmap() failed");
	memset(fake->memory, 0xdd, fake->length);
	allow(fake, PROT_NONE);
	return &fake->dm;
}

static int free_dm(struct ibv_dm *dm)
{
	struct fake_dm *fake = (struct fake_dm *)dm;

	munmap(fake->memory, fake->length);
	free(fake);
	return 0;
}

static struct ibv_mr *reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset, size_t len,
				unsigned int access)
{
	struct fake_dm *fake = (struct fake_dm *)dm;
	struct ibv_mr *mr;

	insist(access & IBV_ACCESS_ZERO_BASED, "it is addressed from zero");
	insist(!offset && len <= fake->length, "a region must stay inside");
	insist(fake->atomic || !(access & IBV_ACCESS_REMOTE_ATOMIC), "atomics need alignment");
	if (getenv("FAKE_DM_BROKEN"))
		access &= ~IBV_ACCESS_REMOTE_ATOMIC;
	allow(fake, PROT_READ | PROT_WRITE);
	mr = ibv_reg_mr_iova2(pd, fake->memory, len, 0, access & ~IBV_ACCESS_ZERO_BASED);
	allow(fake, PROT_NONE);
	return mr;
}

/* Those calls are inline, and go through the context. This is where one is first seen. */
struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *(*real_open)(struct ibv_device *device) =
		dlsym(RTLD_NEXT, "ibv_open_device");
	struct ibv_context *context = real_open(device);
	struct verbs_context *verbs = context ? verbs_get_ctx(context) : NULL;

	if (verbs) {
		real_query = verbs->query_device_ex;
		verbs->query_device_ex = query;
		verbs->alloc_dm = alloc_dm;
		verbs->free_dm = free_dm;
		verbs->reg_dm_mr = reg_dm_mr;
	}
	return context;
}
