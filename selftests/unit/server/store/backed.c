// SPDX-License-Identifier: GPL-2.0-only
/* A backed store through restarts, reboots and power cuts. */

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <linux/minmax.h>
#include <yonder/wire/move.h>

#include "support/server/lasting.h"
#include "unit/server/fixture.h"

static struct store *const store = &servers[0].store;
static char memory[64], image[64], argument[128];

/* Unless this is zero, the process is killed after so many steps of changes to a store. */
static u32 steps_left;

/* Of progress, to the service manager. */
static u32 reports;

static u8 *data(void)
{
	require(!call(A->home, KEYS, page, OBJECT) && A->home->reply.len);
	return mock_memory(0, reply_of(A->home, key));
}

/* The linker sends the calls of store_barrier() here. */
void kill_here(void)
	__asm__("__wrap_store_barrier");

void kill_here(void)
{
	if (steps_left && !--steps_left)
		raise(SIGKILL);
}

FIXTURE(backed) {};

FIXTURE_SETUP(backed)
{
	snprintf(memory, sizeof(memory), "%s", lasting_choose(0, &backed_store));
	snprintf(image, sizeof(image), "/dev/shm/yonder-test-%d-image", getpid());
	snprintf(argument, sizeof(argument), "%s:%s", memory, image);
	mock_stores[0].argument = argument;
	unlink(image);
	mock_start();

	make_index(YONDER_LEASES_AUTO);
	add_segment(A->home, A->home, SEGMENT(YONDER_WIRE_NODES), SETTLED);
	require(!alloc(A->home, YONDER_WIRE_NODES, NODE_SIZE, 1, 0));
	memset(data(), 'x', NODE_SIZE);
	require(!members_store(store, 1));
}

FIXTURE_TEARDOWN(backed)
{
	mock_stop();
	lasting_remove();
	unlink(image);
}

static void start(void)
{
	require(!mock_server_start(0));
	host_connect(A, 0);
}

static int unload(void)
{
	struct store_config config = { &backed_store, argument, .unload = true };
	static struct store unloaded;
	int err = store_open(&unloaded, &config);

	if (err)
		return err;
	err = store_unload(&unloaded);
	store_close(&unloaded);
	return err;
}

static bool exists(const char *path)
{
	return !access(path, F_OK);
}

static struct stat status_of(const char *path)
{
	struct stat info;

	require(!stat(path, &info));
	return info;
}

static void cut_power(void)
{
	mock_kill(0);
	mock_server_stop(0);
	require(!unlink(memory));
}

TEST_F(backed, a_restart_saves_nothing_and_loses_nothing)
{
	mock_restart(0);
	data()[0] = 'y';
	mock_kill(0);
	mock_restart(0);
	EXPECT_EQ('y', data()[0]);
	EXPECT_LE(status_of(image).st_size, YONDER_STORE_HEAD);
}

TEST_F(backed, a_reboot_keeps_everything)
{
	u64 id = servers[0].server.id;

	for (u8 round = 0; round < 3; round++) {
		data()[0] = round;
		mock_server_stop(0);
		ASSERT_EQ(0, unload());
		EXPECT_FALSE(exists(memory));
		/* The host may boot and shut down again, with no server in between. */
		EXPECT_EQ(-ENODATA, unload());
		EXPECT_FALSE(exists(memory));
		start();
		EXPECT_EQ(round, data()[0]);
	}
	EXPECT_EQ('x', data()[NODE_SIZE - 1]);
	EXPECT_EQ(id, servers[0].server.id);
	EXPECT_EQ(1, members_epoch(store));
	EXPECT_FALSE(store->stale);
}

TEST_F(backed, what_a_killed_server_left_is_saved_and_finished)
{
	write_redo(mock_redo_slots(0, A->home), ID, 0, 0, NODE_SIZE, 'r');
	mock_kill(0);
	mock_server_stop(0);
	ASSERT_EQ(0, unload());
	start();
	EXPECT_EQ('r', data()[NODE_SIZE - 1]);
}

TEST_F(backed, one_in_use_is_not_unloaded)
{
	EXPECT_EQ(-EBUSY, unload());
	EXPECT_TRUE(exists(memory));
}

/* Each round has another slot in use, and the first has a whole but outdated image. */
TEST_F(backed, a_power_cut_leaves_a_new_server_with_the_latest_members)
{
	mock_server_stop(0);
	ASSERT_EQ(0, unload());
	start();
	for (u64 epoch = 2; epoch <= 4; epoch++) {
		ASSERT_EQ(0, members_store(store, epoch));
		for (u32 cuts = 1; cuts < epoch; cuts++) {
			u64 id = servers[0].server.id;

			cut_power();
			start();
			EXPECT_NE(id, servers[0].server.id);
			EXPECT_EQ(epoch, members_epoch(store));
			EXPECT_EQ(-ENOENT, call(A->home, LOOKUP, name, OBJECT));
		}
	}
}

/* Whether a server that was to be killed at that step of its start got so far. */
static bool is_killed_at_step(u32 nr)
{
	pid_t pid = fork();
	int status;

	if (!pid) {
		steps_left = nr;
		_exit(mock_server_start(0) ? 1 : 0);
	}
	require(waitpid(pid, &status, 0) == pid && (!status || WIFSIGNALED(status)));
	return status;
}

TEST_F(backed, a_start_can_be_killed_at_any_step)
{
	u32 nr = 0;
	bool killed;

	do {
		mock_server_stop(0);
		ASSERT_EQ(0, unload());
		killed = is_killed_at_step(++nr);
		/* The host may reboot before the next server starts. */
		if (nr % 2)
			unload();
		start();
		ASSERT_EQ('x', data()[0]);
	} while (killed);
	EXPECT_GT(nr, 10);

	nr = 0;
	do {
		cut_power();
		killed = is_killed_at_step(++nr);
		start();
		ASSERT_EQ(1, members_epoch(store));
	} while (killed);
	EXPECT_GT(nr, 10);
}

TEST_F(backed, a_damaged_image_is_refused_and_left_alone)
{
	const u64 offsets[] = {
		offsetof(struct yonder_store_super, server),
		offsetof(struct yonder_store_super, state.flags),
		(u64)le32_to_cpu(store->state->members) * YONDER_STORE_PAGE + 16,
		SZ_256K,
	};
	char copy[80];

	mock_server_stop(0);
	ASSERT_EQ(0, unload());
	snprintf(copy, sizeof(copy), "%s.copy", image);
	file_copy(image, copy);
	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		u64 sum;

		file_poke(image, offsets[i], "\x01\x02\x03\x04", 4);
		sum = file_sum(image);
		EXPECT_EQ(-EUCLEAN, mock_server_start(0));
		EXPECT_EQ(sum, file_sum(image));
		EXPECT_FALSE(exists(memory));
		file_copy(copy, image);
	}
	unlink(copy);
	start();
	EXPECT_EQ('x', data()[0]);
}

/* As when the image's disk was missing at one start, and is there at the next. */
TEST_F(backed, the_image_of_another_server_is_not_overwritten)
{
	char aside[80];
	u64 sum;

	mock_server_stop(0);
	ASSERT_EQ(0, unload());
	sum = file_sum(image);
	snprintf(aside, sizeof(aside), "%s.aside", image);
	ASSERT_EQ(0, rename(image, aside));
	start();
	mock_server_stop(0);
	ASSERT_EQ(0, rename(aside, image));

	EXPECT_EQ(-EEXIST, mock_server_start(0));
	EXPECT_EQ(-EEXIST, unload());
	EXPECT_EQ(sum, file_sum(image));
	ASSERT_EQ(0, unlink(memory));
	start();
	EXPECT_EQ('x', data()[0]);
}

TEST_F(backed, the_image_must_be_private)
{
	char aside[80];

	mock_server_stop(0);
	ASSERT_EQ(0, chmod(image, 0644));
	EXPECT_EQ(-EPERM, mock_server_start(0));
	ASSERT_EQ(0, chmod(image, 0600));

	snprintf(aside, sizeof(aside), "%s.aside", image);
	ASSERT_EQ(0, rename(image, aside));
	ASSERT_EQ(0, symlink(aside, image));
	EXPECT_EQ(-ELOOP, mock_server_start(0));
	ASSERT_EQ(0, rename(aside, image));
	start();
}

TEST_F(backed, room_for_the_image_follows_the_size)
{
	const u64 large = 8 * LASTING_SIZE;
	u64 small = status_of(image).st_blocks * 512;
	struct phrase why;

	EXPECT_GT(small, LASTING_SIZE);
	ASSERT_EQ(0, store_resize(store, large, &why));
	EXPECT_GE(status_of(image).st_blocks * 512, small + large - LASTING_SIZE);
	ASSERT_EQ(0, store_resize(store, LASTING_SIZE, &why));
	mock_restart(0);
	EXPECT_EQ(small, status_of(image).st_blocks * 512);
}

static void limit_files(rlim_t size)
{
	struct rlimit limit;

	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &limit);
	limit.rlim_cur = min(size, limit.rlim_max);
	require(!setrlimit(RLIMIT_FSIZE, &limit));
}

TEST_F(backed, a_disk_that_fails_costs_no_memory)
{
	int set, saved;

	limit_files(1);
	set = members_store(store, 2);
	limit_files(RLIM_INFINITY);
	EXPECT_EQ(-EFBIG, set);
	EXPECT_EQ(1, members_epoch(store));

	mock_server_stop(0);
	limit_files(SZ_128K);
	saved = unload();
	limit_files(RLIM_INFINITY);
	EXPECT_EQ(-EFBIG, saved);
	start();
	EXPECT_EQ('x', data()[0]);
}

/* The linker sends the calls of service_progress() here. */
void count_report(void)
	__asm__("__wrap_service_progress");

void count_report(void)
{
	reports++;
}

/* Returns whether the try reported any progress. */
static bool try_to_unload(struct store *unloaded, rlim_t room)
{
	reports = 0;
	limit_files(room);
	store_unload(unloaded);
	limit_files(RLIM_INFINITY);
	return reports;
}

TEST_F(backed, a_save_earns_time_until_it_keeps_failing_at_one_place)
{
	struct store_config config = { &backed_store, argument, .unload = true };
	static struct store unloaded;

	mock_server_stop(0);
	ASSERT_EQ(0, store_open(&unloaded, &config));
	EXPECT_TRUE(try_to_unload(&unloaded, SZ_128K));
	EXPECT_TRUE(try_to_unload(&unloaded, SZ_128K));
	EXPECT_FALSE(try_to_unload(&unloaded, SZ_128K));
	EXPECT_TRUE(try_to_unload(&unloaded, RLIM_INFINITY));
	store_close(&unloaded);
	start();
	EXPECT_EQ('x', data()[0]);
}

TEST_F(backed, a_drain_earns_time_only_while_the_server_gets_emptier)
{
	server_begin_stopping(&servers[0].server);
	ASSERT_EQ(0, call(B->home, DRAIN, drain, LE32(YONDER_WIRE_DRAIN_BEGIN)));
	mock_wait(3000);
	reports = 0;
	mock_wait(60000);
	EXPECT_EQ(0, reports);
	ASSERT_EQ(0, mock_await(A->home, post(A->home, DROP, id, OBJECT), 2000));
	mock_wait(3000);
	EXPECT_GT(reports, 0);
}

TEST(a_file_store_that_crashes_before_its_first_save_is_stale)
{
	const char *path = lasting_choose(0, &file_store);
	u64 sum;

	mock_start();
	make_index(YONDER_LEASES_AUTO);
	server_exit(&servers[0].server);
	store_close(store);

	sum = file_sum(path);
	EXPECT_EQ(-ESTALE, mock_server_start(0));
	EXPECT_EQ(sum, file_sum(path));
	mock_stores[0].serve_stale = true;
	start();
	EXPECT_EQ(-ENOENT, call(A->home, LOOKUP, name, OBJECT));
	mock_stop();
	lasting_remove();
}

TEST_HARNESS_MAIN
