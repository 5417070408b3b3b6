/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The fixture of the guest tests of regions: a new one, open for writing. However
 * a test ends, every region whose name starts with the fixture's is dropped.
 */
#ifndef _SELFTESTS_REGION_H
#define _SELFTESTS_REGION_H

#include <fcntl.h>
#include <sys/mman.h>

#include "harness.h"
#include "pattern.h"

#define KIB		1024UL
#define MIB		(1024 * KIB)
#define PAGE		(4 * KIB)
#define STRIPE		(256 * KIB)
#define REGION_SIZE	(4 * MIB)

FIXTURE(region) {
	char name[32];
	char other[40];		/* a name for a second one */
};

FIXTURE_SETUP(region)
{
	random_name(self->name, sizeof(self->name));
	snprintf(self->other, sizeof(self->other), "%s-2", self->name);
	must(yonder_region_create(self->name, REGION_SIZE, NULL, NULL, 0));
}

FIXTURE_TEARDOWN_PARENT(region)
{
	int err = yonder_object_drop(self->other, 0);
	double start = now();

	if (err != -ENOENT)
		must(err);
	/* A ring that had batches in flight lets go of its files a moment after its process. */
	do
		err = yonder_object_drop(self->name, 0);
	while (err == -EBUSY && keep_polling(start));
	must(err);
}

static inline void region_put(int fd, uint64_t offset, size_t len, unsigned int seed)
{
	void *buf = must_alloc(len);

	pattern_fill(buf, offset, len, seed);
	if (pwrite(fd, buf, len, offset) != len)
		die("pwrite: %m");
	free(buf);
}

static inline bool region_holds(int fd, uint64_t offset, size_t len, unsigned int seed)
{
	void *buf = must_alloc(len);
	bool same = pread(fd, buf, len, offset) == len && pattern_is(buf, offset, len, seed);

	free(buf);
	return same;
}

/* With the first @len bytes at version 1 on the servers, and nothing cached or counted. */
static inline int region_open_cold(const char *name, size_t len)
{
	int fd = must(yonder_region_open(name, YONDER_OPEN_WRITE));

	region_put(fd, 0, len, 1);
	must(yonder_close(fd));
	return must(yonder_region_open(name, YONDER_OPEN_WRITE));
}

/* Make the next reads come from the servers. */
static inline void region_chill(int fd)
{
	must(yonder_region_refresh(fd, 0, 0));
}

static inline unsigned char *region_map(int fd, size_t len, int prot, int flags)
{
	void *map = mmap(NULL, len, prot, flags, fd, 0);

	if (map == MAP_FAILED)
		die("mmap: %m");
	return map;
}

static inline uint64_t region_counter(int fd, enum yonder_region_counter counter)
{
	struct yonder_stats stats;

	must(yonder_get_stats(fd, &stats));
	return stats.counter[counter];
}

#define COUNTED(fd, name)	region_counter(fd, YONDER_REGION_STAT_##name)

/* The signal that a store to @at, or a load, gets a child; or zero. */
static inline int signal_from(unsigned char *at, bool store)
{
	int status, pid = fork();

	if (!pid) {
		if (store)
			__atomic_store_n(at, 1, __ATOMIC_RELAXED);
		_exit(__atomic_load_n(at, __ATOMIC_RELAXED));
	}
	waitpid(pid, &status, 0);
	return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

#endif /* _SELFTESTS_REGION_H */
