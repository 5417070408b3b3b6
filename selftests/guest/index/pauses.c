// SPDX-License-Identifier: GPL-2.0-only
// kernels: 6.1 6.12 newest
/*
 * After a pause of the machine has been reported, nothing is read from a cache until
 * the home has shown that the lease still holds. Stopped servers cannot show that.
 */

#include <limits.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "support/fixture.h"
#include "support/hits.h"
#include "support/region.h"
#include "support/servers.h"

/* Far longer than a read from the cache, and much shorter than a lease term. */
#define WAIT_US		300000

static const char *const reports[] = { "kvmclock", "resume", "vmgenid" };

/* The debug kernel can neither suspend nor follow the generation id. */
static size_t nr_reports(void)
{
	const char *kernel = getenv("KVER");

	return kernel && !strcmp(kernel, "debug") ? 1 : ARRAY_SIZE(reports);
}

/* It stays until the guest ends. */
static void load_pauser(void)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/pauser.ko", getenv("NIC_MODULES"));
	if (syscall(SYS_finit_module, open(path, O_RDONLY | O_CLOEXEC), "", 0) && errno != EEXIST)
		die("cannot load %s: %m", path);
}

static void report_pause(const char *how)
{
	int fd = open("/sys/module/pauser/parameters/report", O_WRONLY);

	if (write(fd, how, strlen(how)) < 0)
		die("cannot report a pause by %s: %m", how);
	close(fd);
}

static bool index_is_right(int fd)
{
	return holds(fd, "k", "v");
}

static bool region_is_right(int fd)
{
	return region_holds(fd, 0, PAGE, 1);
}

static void reads_wait_after_each_report(bool (*is_right)(int fd), int fd)
{
	load_pauser();
	for (size_t i = 0; i < nr_reports(); i++) {
		bool cached, waited;
		int pid;

		signal_servers(SIGSTOP);
		cached = is_right(fd);
		report_pause(reports[i]);
		pid = fork();
		if (!pid)
			_exit(!is_right(fd));
		usleep(WAIT_US);
		waited = !waitpid(pid, NULL, WNOHANG);
		signal_servers(SIGCONT);

		if (!cached || !waited)
			die("a read %s the report by %s", cached ? "ignored" : "failed before",
			    reports[i]);
		must_join(pid);
	}
}

FIXTURE_VARIANT_ADD(idx, leased) { YONDER_LEASES_AUTO };

TEST_F(idx, cached_gets_wait)
{
	double start = now();

	must(yonder_put(self->fd, "k", 1, "v", 1));
	for (;;) {
		struct yonder_stats stats;

		ASSERT_TRUE(index_is_right(self->fd));
		must(yonder_get_stats(self->fd, &stats));
		if (stats.counter[YONDER_STAT_LEAF_HITS])
			break;
		ASSERT_TRUE(keep_polling(start));
	}
	reads_wait_after_each_report(index_is_right, self->fd);
}

static void *continue_servers(void *continued)
{
	usleep(WAIT_US);
	__atomic_store_n((bool *)continued, true, __ATOMIC_SEQ_CST);
	signal_servers(SIGCONT);
	return NULL;
}

/* A child would not have the mapping, so this thread reads, and another ends its wait. */
TEST_F(idx, mapped_gets_wait)
{
	load_pauser();
	must(yonder_put(self->fd, "k", 1, "v", 1));
	for (size_t i = 0; i < nr_reports(); i++) {
		bool continued = false;
		pthread_t thread;

		ASSERT_TRUE(comes_to_hit(self->fd, "k"));
		signal_servers(SIGSTOP);
		report_pause(reports[i]);
		ASSERT_EQ(0, pthread_create(&thread, NULL, continue_servers, &continued));
		EXPECT_TRUE(index_is_right(self->fd));
		EXPECT_TRUE(__atomic_load_n(&continued, __ATOMIC_SEQ_CST))
			TH_LOG("a get ignored the report by %s", reports[i]);
		pthread_join(thread, NULL);
	}
}

TEST_F(region, cached_reads_wait)
{
	int fd = region_open_cold(self->name, PAGE);

	ASSERT_TRUE(region_is_right(fd));
	reads_wait_after_each_report(region_is_right, fd);
}

TEST_HARNESS_MAIN
