// SPDX-License-Identifier: GPL-2.0-only
/* Tasks in a server: real threads and processes, on the mock network and clock. */

#include <fcntl.h>
#include <sys/resource.h>
#include <linux/limits.h>
#include <linux/string.h>
#include <linux/unaligned.h>

#include "server/task/runner.h"
#include "unit/server/fixture.h"

#define PIECE		SZ_64K
#define PIECES		4
#define TASK_MS		3000

static struct made made;
static u8 *memory;
static char meeting[32];

/* A server starts its own program to run a task. */
static void __attribute__((constructor)) be_runner(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], RUNNER_OPTION))
		_exit(runner_main(argv[2]));
}

static void set_up(void)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){});
	servers[1].config.task_ms = TASK_MS;
	servers[1].server.job_pool.config.dir = "build/tasks";
	make_object(A->home, ID, "region", YONDER_KIND_REGION, 0);
	made = add_segment(A->home, A->other,
			   SEGMENT(YONDER_WIRE_BYTES, .size = LE32(SZ_1M), .width = cpu_to_le16(1)),
			   CREATED);
	require(!call(A->other, SEGMENT_SETTLE, verdict, OBJECT, made.key.serial, made.key.nr));
	memory = mock_memory(1, &made.key);
}

/* A name and arguments, with spaces between, as a new job on the segment's first pieces. */
static struct yonder_wire_task task_of(const char *words)
{
	size_t size = strlen(words) + 1, name_size = strcspn(words, " ") + 1;
	static u64 last_job;
	struct yonder_wire_task task = {
		.object = OBJECT,
		.job = LE64(++last_job),
		.flags = LE32(YONDER_WIRE_TASK_WRITES),
		.nr = made.key.nr,
		.generation = key_generation(&made.key),
		.count = LE32(PIECES),
		.args_len = LE32(size - name_size),
	};

	memcpy(task.name, words, name_size - 1);
	for (size_t i = name_size; i < size; i++)
		task.args[i - name_size] = words[i] == ' ' ? '\0' : words[i];
	for (u32 i = 0; i < PIECES; i++)
		task.pieces[i] = (struct yonder_wire_piece){
			LE64(i * PIECE), LE32(i * PIECE), LE32(PIECE)
		};
	return task;
}

/* Real time passes, and the servers' does not. */
static void poke(double start)
{
	require(keep_polling(start));
	servers[1].due = 0;
	mock_wait(0);
}

static u64 post_task(struct client *client, struct yonder_wire_task task)
{
	return client_post(client, YONDER_REQ_TASK, &task, sizeof(task));
}

static int await_task(struct client *client, u64 tag)
{
	double start = now();
	int err;

	while ((err = client_result(client, tag)) == UNANSWERED)
		poke(start);
	return err;
}

static int run(struct yonder_wire_task task)
{
	return await_task(A->other, post_task(A->other, task));
}

static bool says(const char *words)
{
	if (!strstr(why(A->other), words))
		printf("# '%s' is not in '%s'\n", words, why(A->other));
	return strstr(why(A->other), words);
}

/* The first pieces have been written once, and nothing else. */
static bool written(u32 pieces)
{
	return !memchr_inv(memory, 1, pieces * PIECE) &&
	       !memchr_inv(memory + pieces * PIECE, 0, SZ_1M - pieces * PIECE);
}

static const char *meeting_file(int id)
{
	static char path[sizeof(meeting) + 16];

	snprintf(path, sizeof(path), "%s/%d", meeting, id);
	return path;
}

/* Start a writer, and return once it waits in its second piece for let_go(). */
static u64 hold_writer(void)
{
	char words[128];
	double start = now();
	u64 tag;

	require(mkdtemp(strcpy(meeting, "/tmp/yonder-meeting-XXXXXX")));
	snprintf(words, sizeof(words), "writer meet %d %s", PIECE, meeting);
	tag = post_task(A->other, task_of(words));
	while (access(meeting_file(getpid()), F_OK))
		poke(start);
	return tag;
}

static void let_go(void)
{
	close(creat(meeting_file(0), 0644));
}

/* Until all jobs have ended, and no process of theirs is left. */
static void await_idle(void)
{
	struct job_pool *job_pool = &servers[1].server.job_pool;
	double start = now();

	while (!list_empty(&job_pool->live) || !list_empty(&job_pool->dying))
		poke(start);
	require(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
	unlink(meeting_file(0));
	unlink(meeting_file(getpid()));
	rmdir(meeting);
}

TEST_F(pool, a_task_that_has_waited_too_long_is_handed_back)
{
	struct yonder_wire_task task;

	set_up();
	task = task_of("fill 1");
	task.clock = LE32(clock_ms - YONDER_WIRE_FRESH_MS - 1);
	EXPECT_EQ(-EBUSY, run(task));
	EXPECT_TRUE(written(0));
	task.clock = LE32(clock_ms);
	EXPECT_EQ(0, run(task));
	EXPECT_TRUE(written(PIECES));
}

TEST_F(pool, example_sums_past_64_bits)
{
	const s64 values[] = { -S64_MAX, 7, -S64_MAX, -S64_MAX - 1, 8, -S64_MAX };
	struct yonder_wire_task task;

	set_up();
	for (u32 i = 0; i < ARRAY_SIZE(values); i++)
		memcpy(memory + i * 40000, &values[i], sizeof(*values));
	task = task_of("filtered_sum -9223372036854775807 -1");
	ASSERT_EQ(0, run(task));
	EXPECT_EQ(PIECES, le32_to_cpu(reply_of(A->other, task_reply)->done));

	task.count = 0;
	task.flags = LE32(YONDER_WIRE_TASK_COMBINE);
	memcpy(task.result, reply_of(A->other, task_reply)->result, sizeof(task.result));
	memcpy(task.other, task.result, sizeof(task.result));
	ASSERT_EQ(0, run(task));
	EXPECT_STREQ("count 6\nsum -55340232221128654842", reply_of(A->other, task_reply)->report);

	mock_wait(2000);
	await_idle();
}

TEST_F(pool, failing_task_stores_whole_pieces)
{
	set_up();
	EXPECT_EQ(-EREMOTEIO, run(task_of("writer abort 0x20000")));
	EXPECT_TRUE(says("crashed: Aborted"));
	EXPECT_TRUE(written(2));
	EXPECT_EQ(-EREMOTEIO, run(task_of("writer exit")));
	EXPECT_TRUE(says("exited with status 0"));
	EXPECT_EQ(-EREMOTEIO, run(task_of("writer fail")));
	EXPECT_TRUE(says("task 'writer': no luck at 0"));
	EXPECT_TRUE(written(2));
	await_idle();
}

TEST_F(pool, hung_task_is_killed_and_delays_nothing)
{
	u64 tag;

	set_up();
	tag = hold_writer();
	mock_wait(TASK_MS);
	EXPECT_EQ(UNANSWERED, client_result(A->other, tag));
	EXPECT_EQ(servers[1].store.size, le64_to_cpu(client_status(A->other).size));
	EXPECT_EQ(-ETIME, mock_await(A->other, tag, 300));
	EXPECT_TRUE(says("took over 3000 ms"));
	await_idle();
	mock_wait(FENCE_MS);
	EXPECT_FALSE(host_is_fenced(A, 1));
	EXPECT_TRUE(written(1));
}

TEST_F(pool, slow_task_answers_with_what_it_has)
{
	u64 tag;

	set_up();
	tag = hold_writer();
	mock_wait(300);
	let_go();
	ASSERT_EQ(0, await_task(A->other, tag));
	EXPECT_EQ(2, le32_to_cpu(reply_of(A->other, task_reply)->done));
	EXPECT_EQ(2 * PIECE, get_unaligned_le64(reply_of(A->other, task_reply)->result));
	mock_wait(2000);
	await_idle();
	EXPECT_TRUE(written(2));
}

TEST_F(pool, fencing_drops_the_task)
{
	set_up();
	hold_writer();
	ASSERT_EQ(0, mock_await(B->other, post(B->other, FENCE, id, LE64(A->other->id)), 100));
	let_go();
	await_idle();
	EXPECT_TRUE(written(1));
}

TEST_F(pool, segment_is_not_freed_under_the_task)
{
	u64 tag;

	set_up();
	tag = hold_writer();
	ASSERT_EQ(0, call(B->other, SEGMENT_SETTLE, verdict, OBJECT, made.key.serial, made.key.nr,
			  LE32(YONDER_WIRE_DESTROY)));
	let_go();
	EXPECT_EQ(-EIO, await_task(A->other, tag));
	await_idle();
	EXPECT_TRUE(written(0));
}

TEST_F(pool, segment_is_not_moved_under_the_task)
{
	u64 tag, freeze;

	set_up();
	tag = hold_writer();
	freeze = post(B->other, SEGMENT_FREEZE, verdict, OBJECT, made.key.serial, made.key.nr);
	ASSERT_EQ(0, mock_await(B->other, freeze, 100));
	let_go();
	EXPECT_EQ(-EIO, await_task(A->other, tag));
	EXPECT_EQ(-EKEYREVOKED, run(task_of("fill 1")));
	await_idle();
	EXPECT_TRUE(written(1));
}

TEST_F(pool, one_host_cannot_fill_all_slots)
{
	struct yonder_wire_task task;
	u32 held = 0;

	set_up();
	while (held < YONDER_WIRE_REQUESTS &&
	       client_result(A->other, post_task(A->other, task_of("reader hang"))) == UNANSWERED)
		held++;
	EXPECT_EQ(6, held);
	EXPECT_EQ(-EBUSY, run(task_of("checksum")));

	/* More than there can be jobs at a time. */
	task = task_of("checksum");
	for (u32 i = 0; i < 100; i++) {
		task.job = LE64(1000 + i);
		ASSERT_EQ(0, await_task(B->other, post_task(B->other, task)));
	}
}

#define EXPECT_REFUSED(err, words, change) do {	\
	task = task_of(words);			\
	change;					\
	EXPECT_EQ(-(err), run(task));		\
} while (0)

TEST_F(pool, refusals_write_nothing)
{
	struct yonder_wire_task task;

	set_up();
	EXPECT_REFUSED(EBADF, "fill 1", task.flags = 0);
	EXPECT_REFUSED(EBADF, "writer behave", task.flags = 0);
	EXPECT_REFUSED(ENOEXEC, "writer behave", task.edition = LE64(2));
	EXPECT_REFUSED(EINVAL, "fill 1", task.pieces[3].within = LE32(SZ_1M - 1));
	EXPECT_REFUSED(EINVAL, "fill 1", task.pieces[3].len = LE32(2 * SZ_256K));
	EXPECT_REFUSED(EINVAL, "fill 1", task.count = LE32(YONDER_WIRE_PIECES + 1));
	EXPECT_REFUSED(EINVAL, "fill 1", task.args_len = LE32(1));
	EXPECT_REFUSED(EINVAL, "fill 1", task.args_len = LE32(~0U));
	EXPECT_REFUSED(EINVAL, "fill 1", task.source = OBJECT);
	EXPECT_REFUSED(EKEYREVOKED, "fill 1", task.generation = LE32(MRS));
	EXPECT_REFUSED(EIO, "fill 1", task.nr = LE32(9));
	EXPECT_REFUSED(EIO, "copy", task.source = LE64(ID + 1));
	EXPECT_EQ(-EINVAL, run(task_of("copy")));
	EXPECT_EQ(-EINVAL, run(task_of("fill 256")));
	EXPECT_EQ(-EINVAL, run(task_of("fill 0x")));
	EXPECT_EQ(-EINVAL, run(task_of("checksum more")));
	EXPECT_EQ(-EINVAL, run(task_of("../tasks/writer behave")));
	EXPECT_EQ(-ENOENT, run(task_of("absent")));
	EXPECT_TRUE(says("there is no build/tasks/absent.so"));
	EXPECT_EQ(-ENOEXEC, run(task_of("future behave")));
	EXPECT_TRUE(says("built for interface 99"));
	EXPECT_TRUE(written(0));
}

TEST_HARNESS_MAIN
