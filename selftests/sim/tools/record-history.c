// SPDX-License-Identifier: GPL-2.0-only
/*
 * record-history INDEX SEED CLIENT CLOCK LOG: runs the simulator's workload on a
 * real index until SIGTERM, scans all of it, and prints a summary. All clients of
 * one history take the same SEED and CLOCK, and each a CLIENT number below 64.
 *
 * Hosts share no clock. So time is the size of the file CLOCK, which they all
 * reach without a cache, and each reading first appends a byte to it.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/minmax.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <yonder.h>

#include "core/dice.h"
#include "workload.h"

#define KEYS	300

u64 dice_state;

static struct workload_client client;
static int index_fd, clock_fd;
static FILE *log_file;
static sig_atomic_t stopping;
static u64 done, unknown, failed, longest_ms;

static void stop(int signal)
{
	WRITE_ONCE(stopping, true);
}

static u64 shared_time(void)
{
	struct stat status;

	if (write(clock_fd, "", 1) != 1 || fstat(clock_fd, &status))
		err(3, "the clock");
	return status.st_size;
}

static u64 milliseconds(void)
{
	struct timespec time;

	clock_gettime(CLOCK_BOOTTIME, &time);
	return time.tv_sec * 1000ULL + time.tv_nsec / 1000000;
}

static void log_batch(u64 called, u64 returned)
{
	struct history history = {};

	if (!history_add(&history, client.id, called, returned, client.ops, client.nr_ops))
		errx(1, "a scan's buffer is malformed");
	history_write(&history, log_file);
	if (fflush(log_file))
		err(3, "the log");
	history_free(&history);
}

static void count_status(int status)
{
	if (status == -ECOMM)
		unknown++;
	else if (status == -ETIMEDOUT || status == -EIO)
		failed++;
	else if (history_is_answer(status))
		done++;
	else
		errx(1, "an operation failed: %s", strerror(-status));
}

static void submit(void)
{
	u64 called = shared_time(), start;

	log_batch(called, HISTORY_NEVER);
	start = milliseconds();
	if (yonder_submit(index_fd, client.ops, client.nr_ops))
		errx(1, "%s", yonder_error());
	longest_ms = max(longest_ms, milliseconds() - start);
	log_batch(called, shared_time());
	for (u32 i = 0; i < client.nr_ops; i++)
		count_status(client.ops[i].status);
}

static u64 parse_number(const char *text)
{
	char *end;
	u64 number = strtoull(text, &end, 10);

	if (end == text || *end)
		errx(2, "'%s' is not a number", text);
	return number;
}

int main(int argc, char **argv)
{
	static char buffer[1 << 18];
	struct workload *workload;

	if (argc != 6)
		errx(2, "usage: record-history INDEX SEED CLIENT CLOCK LOG");
	signal(SIGTERM, stop);
	dice_state = mix64(parse_number(argv[2]));
	client.id = parse_number(argv[3]);
	index_fd = yonder_open(argv[1], YONDER_OPEN_WRITE);
	if (index_fd < 0)
		errx(3, "%s", yonder_error());
	clock_fd = open(argv[4], O_WRONLY | O_APPEND);
	if (clock_fd < 0)
		err(3, "%s", argv[4]);
	log_file = fopen(argv[5], "w");
	if (!log_file)
		err(3, "%s", argv[5]);
	setvbuf(log_file, buffer, _IOFBF, sizeof(buffer));

	workload = workload_create_mixed(KEYS);
	dice_state += mix64(client.id);
	while (!READ_ONCE(stopping)) {
		workload_next(workload, &client);
		submit();
	}
	workload_scan_all(&client);
	do
		submit();
	while (workload_resume(&client));
	workload_destroy(workload);
	printf("done=%llu unknown=%llu failed=%llu longest_ms=%llu\n", done, unknown, failed,
	       longest_ms);
	return 0;
}
