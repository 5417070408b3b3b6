/* SPDX-License-Identifier: GPL-2.0-only */
/* The checksum task, and what it should give. Link with -lxxhash. */
#ifndef _SELFTESTS_CHECKSUM_H
#define _SELFTESTS_CHECKSUM_H

#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>
#include <yonder.h>

#include "must.h"

#define GRAIN		65536UL
/* To turn a count of packets into a bound on bytes. */
#define PACKET_MAX	4096

static inline uint64_t region_checksum(int fd, uint64_t offset, uint64_t len)
{
	char report[YONDER_RUN_REPORT_SIZE];

	must(yonder_region_run(fd, offset, len, "checksum", NULL, report));
	return strtoull(report, NULL, 16);
}

/* As the manual defines it, of a range whose first byte is at @bytes. */
static inline uint64_t checksum_of(const void *bytes, uint64_t offset, uint64_t len)
{
	uint64_t sum = 0;

	for (uint64_t at = offset, part; at < offset + len; at += part) {
		part = MIN(offset + len - at, GRAIN - at % GRAIN);
		sum += XXH64(bytes + (at - offset), part, at);
	}
	return sum;
}

#endif /* _SELFTESTS_CHECKSUM_H */
