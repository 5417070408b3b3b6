/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The fixture of the guest tests: a new, open index. A program adds a variant
 * for each lease policy that it covers.
 *
 * However a test ends, every index whose name starts with the fixture's is then
 * checked and dropped, and cache_mb and offload are put back. So the tests can
 * run on a pool that is in use.
 */
#ifndef _SELFTESTS_FIXTURE_H
#define _SELFTESTS_FIXTURE_H

#include "harness.h"
#include "probe.h"
#include "records.h"

FIXTURE(idx) {
	char name[32];
	int fd;
	uint64_t cache_mb;
	char offload[OFFLOAD_SIZE];
};

FIXTURE_VARIANT(idx) {
	enum yonder_lease_policy policy;
	unsigned int open_flags;
};

FIXTURE_SETUP(idx)
{
	random_name(self->name, sizeof(self->name));
	must(yonder_index_create(self->name, NULL, variant->policy));
	self->fd = must(yonder_open(self->name, YONDER_OPEN_WRITE | variant->open_flags));
	self->cache_mb = cache_mb();
	offload_get(self->offload);
}

FIXTURE_TEARDOWN_PARENT(idx)
{
	struct yonder_object_info *objects;
	int i, nr;

	if (cache_mb() != self->cache_mb)
		cache_mb_set(self->cache_mb);
	offload_set(self->offload);

	nr = must(yonder_object_list(YONDER_KIND_INDEX, &objects, NULL));
	for (i = 0; i < nr; i++) {
		int fd;

		if (strncmp(objects[i].name, self->name, strlen(self->name)) != 0)
			continue;
		fd = must(yonder_open(objects[i].name, YONDER_OPEN_WRITE));
		index_check(fd);
		must(yonder_close(fd));
		must(yonder_object_drop(objects[i].name, YONDER_KIND_INDEX));
	}
	free(objects);
}

static inline void expect_statuses(const struct yonder_op *ops, const int *expected, size_t nr)
{
	size_t i;

	for (i = 0; i < nr; i++)
		if (ops[i].status != expected[i])
			die("operation %zu gave %d, not %d", i, ops[i].status, expected[i]);
}

/* Does @key hold exactly @value? With NULL, is it absent? */
static inline bool holds(int fd, const char *key, const char *value)
{
	char buf[256];
	size_t len;
	int err = yonder_get(fd, key, strlen(key), buf, sizeof(buf), &len);

	if (!value)
		return err == -ENOENT;
	return !err && len == strlen(value) && !memcmp(buf, value, len);
}

#endif /* _SELFTESTS_FIXTURE_H */
