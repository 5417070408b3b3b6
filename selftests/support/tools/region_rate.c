// SPDX-License-Identifier: GPL-2.0-only
/*
 * region_rate NAME read|write|map|checksum SECONDS: passes over a region again and
 * again, and prints the MiB a second; for a checksum also a bound on the bytes
 * sent, in percent of the region's. Each cache line holds its own offset, so a
 * write comes first; what is read is checked.
 *
 * region_rate NAME passes N: passes over one mapping so many times, and prints the
 * MiB a second, the verbs and the faults of the last.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <yonder.h>

#include "support/checksum.h"
#include "support/must.h"
#include "support/probe.h"

#define LINE	64
#define MIB	(1UL << 20)
#define BATCH	16

static uint64_t size;
static char *buf;

static void check(const char *bytes)
{
	for (uint64_t at = 0; at < size; at += LINE)
		if (*(const uint64_t *)(bytes + at) != at)
			die("wrong bytes at %llu", (unsigned long long)at);
}

static void *map(int fd, int prot, int flags)
{
	void *bytes = mmap(NULL, size, prot, flags, fd, 0);

	if (bytes == MAP_FAILED)
		die("mmap: %m");
	return bytes;
}

/* Each of these returns the seconds that count. */

static double map_pass(int fd)
{
	double start, seconds;
	char *bytes;

	must(yonder_region_refresh(fd, 0, 0));
	start = now();
	bytes = map(fd, PROT_READ, MAP_SHARED);
	check(bytes);
	seconds = now() - start;
	munmap(bytes, size);
	return seconds;
}

static double batch_pass(int fd, enum yonder_io_opcode opcode)
{
	struct yonder_io ios[BATCH];
	double start = now();

	for (uint64_t at = 0; at < size;) {
		size_t nr;

		for (nr = 0; nr < BATCH && at < size; at += MIB)
			yonder_prep_io(&ios[nr++], opcode, (uintptr_t)buf + at, MIB, at);
		must(yonder_region_submit(fd, ios, nr));
		while (nr--)
			must(yonder_io_status(&ios[nr]));
	}
	return now() - start;
}

static double checksum_pass(int fd, uint64_t expected)
{
	double start = now();

	if (region_checksum(fd, 0, 0) != expected)
		die("wrong checksum");
	return now() - start;
}

static void report_passes(int fd, unsigned long passes)
{
	const char *bytes = map(fd, PROT_READ, MAP_SHARED);

	while (passes--) {
		uint64_t verbs = verbs_posted();
		double start = now();
		uint64_t faults = faults_taken();
		double seconds;

		check(bytes);
		faults = faults_taken() - faults;
		seconds = now() - start;
		if (!passes)
			printf("%.2f %llu %llu\n", (double)size / MIB / seconds,
			       (unsigned long long)(verbs_posted() - verbs),
			       (unsigned long long)faults);
	}
}

int main(int argc, char **argv)
{
	uint64_t packets, expected = 0;
	unsigned long passes = 0;
	bool writing, summing;
	double seconds = 0;
	int fd;

	if (argc != 4)
		die("usage: region_rate NAME read|write|map|checksum SECONDS, or NAME passes N");
	writing = strcmp(argv[2], "write") == 0;
	summing = strcmp(argv[2], "checksum") == 0;
	fd = must(yonder_region_open(argv[1], writing ? YONDER_OPEN_WRITE : 0));
	must(yonder_region_size(fd, &size));
	if (strcmp(argv[2], "passes") == 0) {
		report_passes(fd, strtoul(argv[3], NULL, 10));
		return 0;
	}
	if (strcmp(argv[2], "map") != 0) {
		buf = map(-1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
		must(yonder_buffer_register(fd, buf, size));
	}
	for (uint64_t at = 0; (writing || summing) && at < size; at += LINE)
		*(uint64_t *)(buf + at) = at;
	if (summing)
		expected = checksum_of(buf, 0, size);

	packets = packets_sent();
	for (; seconds < strtod(argv[3], NULL); passes++) {
		if (summing)
			seconds += checksum_pass(fd, expected);
		else if (buf)
			seconds += batch_pass(fd, writing ? YONDER_IO_WRITE : YONDER_IO_READ);
		else
			seconds += map_pass(fd);
	}
	packets = packets_sent() - packets;
	if (buf)
		check(buf);
	printf("%.2f\n", (double)size / MIB * passes / seconds);
	if (summing)
		printf("%f\n", 100.0 * packets * PACKET_MAX / size / passes);
	return 0;
}
