// SPDX-License-Identifier: GPL-2.0-only

#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "must.h"
#include "probe.h"

#define CACHE_MB	"/sys/module/yonder/parameters/cache_mb"
#define OFFLOAD		"/sys/module/yonder/parameters/offload"
#define CACHE_BYTES	"/sys/kernel/yonder/cache_bytes"
#define RDMA_PORTS	"/sys/class/infiniband/*/ports/*/"

/* The RDMA core serves a hardware counter from a copy for up to 10 ms. */
#define COUNTER_LIFESPAN_US	20000

struct meter meter_start(int fd)
{
	struct meter meter = { .fd = fd };

	must(yonder_get_stats(fd, &meter.start));
	return meter;
}

uint64_t meter_read(const struct meter *meter, enum yonder_counter counter)
{
	struct yonder_stats stats;

	must(yonder_get_stats(meter->fd, &stats));
	return stats.counter[counter] - meter->start.counter[counter];
}

struct yonder_check index_check(int fd)
{
	struct yonder_check report;

	must(yonder_index_check(fd, 0, &report));
	if (report.errors)
		die("the check found %llu errors: %s", report.errors, report.why);
	if (report.leaked_bytes || report.allocated_bytes != report.node_bytes + report.value_bytes)
		die("of %llu bytes allocated, nodes have %llu, values %llu, and %llu leaked",
		    report.allocated_bytes, report.node_bytes, report.value_bytes,
		    report.leaked_bytes);
	return report;
}

struct yonder_object_info index_stat(const char *name)
{
	struct yonder_object_info info;

	must(yonder_object_stat(name, YONDER_KIND_INDEX, &info));
	return info;
}

enum yonder_lease_mode index_lease(const char *name)
{
	enum yonder_lease_mode mode = YONDER_LEASE_NONE;
	struct yonder_holder *holders;
	int i, nr = must(yonder_object_holders(name, &holders));

	for (i = 0; i < nr; i++)
		if ((holders[i].flags & YONDER_HOLDER_SELF) && holders[i].mode > mode)
			mode = holders[i].mode;
	free(holders);
	return mode;
}

uint64_t read_number(const char *path)
{
	FILE *file = fopen(path, "r");
	uint64_t n;

	if (!file || fscanf(file, "%" SCNu64, &n) != 1)
		die("cannot read a number from %s: %m", path);
	fclose(file);
	return n;
}

static uint64_t add_up(glob_t *found)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < found->gl_pathc; i++)
		sum += read_number(found->gl_pathv[i]);
	globfree(found);
	return sum;
}

uint64_t packets_sent(void)
{
	glob_t found;

	/* Soft-RoCE has only the first. */
	if (glob(RDMA_PORTS "hw_counters/sent_pkts", 0, NULL, &found) &&
	    glob(RDMA_PORTS "counters/port_xmit_packets", 0, NULL, &found))
		die("no RDMA device counts its packets");
	usleep(COUNTER_LIFESPAN_US);
	return add_up(&found);
}

bool locks_are_served(void)
{
	struct yonder_server_info *servers;
	bool served;

	if (!must(yonder_server_list(&servers)))
		die("the module lists no server");
	served = servers->flags & YONDER_SERVER_SERVED_LOCKS;
	free(servers);
	return served;
}

uint64_t verbs_posted(void)
{
	glob_t found;

	if (glob("/sys/kernel/yonder/servers/*/verbs", 0, NULL, &found))
		die("the module lists no server");
	return add_up(&found);
}

uint64_t faults_taken(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_minflt + usage.ru_majflt;
}

uint64_t cache_mb(void)
{
	return read_number(CACHE_MB);
}

static void write_text(const char *path, const char *text)
{
	FILE *file = fopen(path, "w");

	if (!file || fputs(text, file) < 0 || fclose(file))
		die("cannot write %s to %s: %m", text, path);
}

static void write_number(const char *path, uint64_t number)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRIu64, number);
	write_text(path, text);
}

void offload_get(char *policy)
{
	FILE *file = fopen(OFFLOAD, "r");

	if (!file || !fgets(policy, OFFLOAD_SIZE, file))
		die("cannot read %s: %m", OFFLOAD);
	fclose(file);
}

void offload_set(const char *policy)
{
	write_text(OFFLOAD, policy);
}

void cache_mb_set(uint64_t mb)
{
	write_number(CACHE_MB, mb);
}

uint64_t cache_bytes(void)
{
	return read_number(CACHE_BYTES);
}

void shrink_slabs(void)
{
	write_number("/proc/sys/vm/drop_caches", 2);
}
