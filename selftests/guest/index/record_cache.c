// SPDX-License-Identifier: GPL-2.0-only
// kernels: 6.1 6.12 newest
/* The record cache, and libyonder's mapping of it. */

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>

#include "support/fixture.h"
#include "support/hits.h"

#define LEAF_CACHE	"/sys/module/yonder/parameters/leaf_cache"
#define SHMEM_HUGE	"/sys/kernel/mm/transparent_hugepage/shmem_enabled"

/* Seconds that seem to have passed by every clock but CLOCK_BOOTTIME. */
static time_t hidden_seconds;

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	static typeof(clock_gettime) *real;
	int err;

	if (!real)
		real = dlsym(RTLD_NEXT, "clock_gettime");
	err = real(clock_id, tp);
	if (clock_id != CLOCK_BOOTTIME)
		tp->tv_sec += hidden_seconds;
	return err;
}

static void (*before_close)(void);

int close(int fd)
{
	if (before_close)
		before_close();
	return (int)syscall(SYS_close, fd);
}

FIXTURE_VARIANT_ADD(idx, leased) { .policy = YONDER_LEASES_AUTO };

static void put(int fd, const char *key, const char *value)
{
	must(yonder_put(fd, key, strlen(key), value, strlen(value)));
}

static void put_to_hit(int fd, const char *key, const char *value)
{
	put(fd, key, value);
	if (!comes_to_hit(fd, key))
		die("gets of '%s' still take an ioctl", key);
}

static int open_another(const char *name, enum yonder_lease_policy policy)
{
	char other[YONDER_NAME_MAX + 1];

	snprintf(other, sizeof(other), "%s.other", name);
	must(yonder_index_create(other, NULL, policy));
	return must(yonder_open(other, YONDER_OPEN_WRITE));
}

static void write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);

	if (write(fd, text, strlen(text)) < 0)
		die("cannot write to %s: %m", path);
	close(fd);
}

static void made_a_call(int signal)
{
	_exit(1);
}

/* From here on, any system call but the one that ends the process fails it. */
static void forbid_calls(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
	};
	struct sock_fprog filter = { ARRAY_SIZE(rules), rules };

	signal(SIGSYS, made_a_call);
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
		die("cannot filter system calls: %m");
}

static const struct records shapes[] = {
	{ .first = 0, .nr = 50 },
	{ .first = 100, .nr = 50, .value_len = 3 },
	{ .first = 200, .nr = 20, .value_len = 200 },
	{ .first = 300, .nr = 20, .key_len = 24, .value_len = 40 },
	{ .first = 400, .nr = 3, .key_len = YONDER_KEY_MAX, .value_len = 4096 },
};

static bool shapes_are_right(int fd)
{
	static char key[YONDER_KEY_MAX], value[4096], got[4096];
	bool right = holds(fd, "none", NULL) && holds(fd, "nor this long one", NULL);
	size_t len;

	for (const struct records *set = shapes; set < shapes + ARRAY_SIZE(shapes); set++) {
		for (uint64_t i = 0; right && i < set->nr; i++) {
			size_t key_len = record_key(set, i, key);

			right = !yonder_get(fd, key, key_len, got, sizeof(got), &len) &&
				len == record_value(set, i, value) && !memcmp(got, value, len);
		}
	}
	return right;
}

/* For longer than a lease's term, which the module must therefore renew by itself. */
static void get_with_no_calls(int fd)
{
	double start = now(), quiet_since = start;
	unsigned long before = ioctls;
	struct yonder_op ops[2];
	char values[2][8];

	while (now() - quiet_since < 0.3) {
		if (!shapes_are_right(fd) || !comes_to_hit(fd, "k") || !keep_polling(start))
			die("the gets are wrong, or still take ioctls");
		if (ioctls != before)
			quiet_since = now();
		before = ioctls;
	}

	forbid_calls();
	for (start = now(); now() - start < 4.5;) {
		yonder_prep_get(&ops[0], "k", 1, values[0], sizeof(values[0]));
		yonder_prep_get(&ops[1], "none", 4, values[1], sizeof(values[1]));
		if (!shapes_are_right(fd) || yonder_submit(fd, ops, 2) || ops[0].status ||
		    ops[0].result_len != 1 || values[0][0] != 'v' || ops[1].status != -ENOENT)
			_exit(2);
	}
	_exit(0);
}

TEST_F(idx, hits_make_no_system_call)
{
	int pid;

	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++)
		records_put(self->fd, &shapes[i]);
	put(self->fd, "k", "v");
	pid = fork();
	if (!pid)
		get_with_no_calls(self->fd);
	must_join(pid);
}

TEST_F(idx, hits_are_counted)
{
	struct yonder_op op;
	struct yonder_submit submit = { .ops = (uintptr_t)&op, .nr = 1 };
	struct meter meter;
	char value[8];

	put_to_hit(self->fd, "k", "v");
	meter = meter_start(self->fd);
	for (int i = 0; i < 1000; i++)
		ASSERT_TRUE(holds(self->fd, "k", "v"));

	/* The ioctl looks in the same table. */
	yonder_prep_get(&op, "k", 1, value, sizeof(value));
	ASSERT_EQ(0, ioctl(self->fd, YONDER_IOC_SUBMIT, &submit));
	EXPECT_EQ(1, op.result_len);
	EXPECT_EQ(1001, meter_read(&meter, YONDER_STAT_GETS));
	EXPECT_EQ(1001, meter_read(&meter, YONDER_STAT_RECORD_HITS));
	EXPECT_EQ(0, meter_read(&meter, YONDER_STAT_INNER_HITS));

	yonder_prep_get(&op, "k", 1, NULL, sizeof(value));
	must(yonder_submit(self->fd, &op, 1));
	EXPECT_EQ(-EFAULT, op.status);
}

TEST_F(idx, writes_are_seen_at_once)
{
	const struct records loaded = { .nr = 2000 };
	int fd = self->fd, other = must(yonder_open(self->name, YONDER_OPEN_WRITE));
	struct yonder_op *puts = must_alloc(loaded.nr * sizeof(*puts));
	uint64_t *keys = must_alloc(loaded.nr * sizeof(*keys)), value;
	char buf[8] = "as it is";
	size_t len;

	for (uint64_t i = 0; i < loaded.nr; i++)
		yonder_prep_put(&puts[i], &keys[i], record_key(&loaded, i, &keys[i]), &keys[i], 8);
	ASSERT_TRUE(comes_to_hit(fd, "k"));
	EXPECT_EQ(-ENOENT, yonder_get(fd, &keys[1000], 8, &value, 8, NULL));
	must(yonder_load(other, puts, loaded.nr));
	EXPECT_EQ(0, yonder_get(fd, &keys[1000], 8, &value, 8, NULL));

	put_to_hit(fd, "k", "old");
	put(other, "k", "new");
	EXPECT_TRUE(hits(fd, "k"));
	EXPECT_TRUE(holds(fd, "k", "new"));
	EXPECT_EQ(-ERANGE, yonder_get(fd, "k", 1, buf, 2, &len));
	EXPECT_EQ(3, len);
	EXPECT_EQ(-ESTALE, yonder_cas(other, "k", 1, "old", 3, "no", 2));
	EXPECT_TRUE(holds(fd, "k", "new"));
	put(other, "k", "one that is too long for a slot");
	EXPECT_TRUE(holds(fd, "k", "one that is too long for a slot"));
	must(yonder_delete(other, "k", 1));
	EXPECT_EQ(-ENOENT, yonder_get(fd, "k", 1, buf, sizeof(buf), NULL));
	EXPECT_ERROR("no such key");
	EXPECT_EQ(0, memcmp(buf, "as it is", sizeof(buf)));
}

TEST_F(idx, a_batch_keeps_its_order)
{
	static const int expected[] = { 0, 0, 0, -ENOENT, -ECANCELED, -ECANCELED, 0 };
	struct yonder_op ops[ARRAY_SIZE(expected)];
	char values[4];

	put_to_hit(self->fd, "k", "1");
	ASSERT_TRUE(comes_to_hit(self->fd, "none"));
	yonder_prep_get(&ops[0], "k", 1, &values[0], 1);
	yonder_prep_put(&ops[1], "k", 1, "2", 1);
	yonder_prep_get(&ops[2], "k", 1, &values[1], 1);
	yonder_prep_get(&ops[3], "none", 4, NULL, 0);
	yonder_prep_get(&ops[4], "k", 1, &values[2], 1);
	yonder_prep_delete(&ops[5], "k", 1);
	yonder_prep_get(&ops[6], "k", 1, &values[3], 1);
	ops[4].flags = YONDER_OP_LINKED;
	ops[5].flags = YONDER_OP_LINKED;
	must(yonder_submit(self->fd, ops, ARRAY_SIZE(ops)));
	expect_statuses(ops, expected, ARRAY_SIZE(ops));
	EXPECT_EQ('1', values[0]);
	EXPECT_EQ('2', values[1]);
	EXPECT_EQ('2', values[3]);

	/* A chain that begins with a hit, and a load that is not alone. */
	must(yonder_submit(self->fd, ops + 3, 3));
	expect_statuses(ops + 3, expected + 3, 3);
	yonder_prep(&ops[1], YONDER_OP_LOAD, NULL, 0, NULL, 0, NULL, 0);
	must(yonder_submit(self->fd, ops, 2));
	EXPECT_EQ(-EINVAL, ops[1].status);
}

/* With one buffer for key and value, a get that ran again would look up its own answer. */
TEST_F(idx, a_hit_is_answered_once)
{
	struct yonder_op ops[42];
	char *large = must_alloc(YONDER_VALUE_MAX), id = 'a';

	put(self->fd, "b", "c");
	put_to_hit(self->fd, "a", "b");
	yonder_prep_get(&ops[0], &id, 1, &id, 1);
	yonder_prep_get(&ops[1], "b", 1, large, 1);
	ops[1].flags = YONDER_OP_LINKED;
	must(yonder_submit(self->fd, ops, 2));
	EXPECT_EQ('b', id);

	/* These misses have more buffers than the engine takes at once. */
	id = 'a';
	for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
		yonder_prep_get(&ops[i], "none", 4, large, YONDER_VALUE_MAX);
	yonder_prep_get(&ops[40], &id, 1, &id, 1);
	must(yonder_submit(self->fd, ops, ARRAY_SIZE(ops)));
	for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
		EXPECT_EQ(i == 40 ? 0 : -ENOENT, ops[i].status);
	EXPECT_EQ('b', id);
}

TEST_F(idx, descriptors_that_change_behind_the_library)
{
	int other = open_another(self->name, YONDER_LEASES_AUTO);
	int fd = must(yonder_open(self->name, YONDER_OPEN_WRITE));
	char path[128];

	put_to_hit(other, "k", "theirs");
	put_to_hit(fd, "k", "ours");
	ASSERT_EQ(fd, dup2(other, fd));
	EXPECT_TRUE(holds(fd, "k", "theirs"));

	ASSERT_EQ(fd, dup2(self->fd, fd));
	ASSERT_TRUE(comes_to_hit(fd, "k"));
	ASSERT_TRUE(comes_to_hit(self->fd, "k"));
	close(fd);
	EXPECT_EQ(-EBADF, yonder_get(fd, "k", 1, NULL, 0, NULL));

	/* The mapping is still there, and is no user of the index. */
	close(self->fd);
	snprintf(path, sizeof(path), "/sys/kernel/yonder/indexes/%s/descriptors", self->name);
	EXPECT_EQ(0, read_number(path));
}

TEST_F(idx, a_dropped_index_gives_no_answers)
{
	int fd = open_another(self->name, YONDER_LEASES_AUTO);
	char name[YONDER_NAME_MAX + 1];

	put_to_hit(fd, "k", "v");
	snprintf(name, sizeof(name), "%s.other", self->name);
	must(yonder_object_drop(name, YONDER_KIND_INDEX));
	EXPECT_EQ(-EIDRM, yonder_get(fd, "k", 1, NULL, 0, NULL));
}

TEST_F(idx, write_back_descriptors_see_their_own_puts)
{
	int held = must(yonder_open(self->name, YONDER_OPEN_WRITE | YONDER_OPEN_WRITE_BACK));

	put_to_hit(self->fd, "k", "old");
	for (int i = 0; i < 100; i++)
		ASSERT_TRUE(holds(held, "k", "old"));
	put(held, "k", "new");
	EXPECT_TRUE(holds(held, "k", "new"));
	must(yonder_sync(held));
	EXPECT_TRUE(holds(self->fd, "k", "new"));
}

TEST_F(idx, shared_mode_has_no_table)
{
	int fd = open_another(self->name, YONDER_LEASES_OFF);
	struct yonder_records_info info;
	unsigned long before;

	put(fd, "k", "v");
	before = ioctls;
	for (int i = 0; i < 1000; i++)
		ASSERT_TRUE(holds(fd, "k", "v"));
	EXPECT_GE(1010, ioctls - before);
	EXPECT_EQ(-1, ioctl(fd, YONDER_IOC_RECORDS, &info));
	EXPECT_EQ(ENODATA, errno);
}

TEST_F(idx, leaf_cache_switches_it_off)
{
	put_to_hit(self->fd, "k", "v");
	write_file(LEAF_CACHE, "N");
	for (int i = 0; i < 100; i++)
		EXPECT_FALSE(hits(self->fd, "k") || !holds(self->fd, "k", "v"));
	write_file(LEAF_CACHE, "Y");
	EXPECT_TRUE(comes_to_hit(self->fd, "k"));
}

static void *map_part(int fd, const struct yonder_records_info *info, int part, int protection)
{
	return mmap(NULL, info->size[part], protection, MAP_SHARED, fd,
		    YONDER_RECORDS_OFFSET(part));
}

TEST_F(idx, a_mapping_is_read_only_and_ends_with_its_table)
{
	static const int parts[] = { YONDER_RECORDS_CLOCK, YONDER_RECORDS_SETS };
	int unbound = open("/dev/yonder", O_RDWR);
	struct yonder_records_info info;
	char *start = NULL;

	put_to_hit(self->fd, "k", "in clear");
	ASSERT_EQ(0, ioctl(self->fd, YONDER_IOC_RECORDS, &info));
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		EXPECT_EQ(MAP_FAILED, map_part(unbound, &info, parts[i], PROT_READ));
		EXPECT_EQ(MAP_FAILED, map_part(self->fd, &info, parts[i], PROT_READ | PROT_WRITE));
		start = map_part(self->fd, &info, parts[i], PROT_READ);
		ASSERT_NE(MAP_FAILED, start);
		EXPECT_EQ(-1, mprotect(start, info.size[parts[i]], PROT_READ | PROT_WRITE));
	}
	EXPECT_NE(NULL, memmem(start, info.size[YONDER_RECORDS_SETS], "in clear", 8));

	cache_mb_set(0);
	for (size_t at = 0; at < info.size[YONDER_RECORDS_SETS]; at++)
		ASSERT_EQ(0, start[at]);
	EXPECT_TRUE(holds(self->fd, "k", "in clear"));
}

/* A lease that was judged by such a clock would seem over, or not yet begun. */
TEST_F(idx, children_in_other_time_namespaces)
{
	static const char *const offsets[] = { "boottime 1000 0", "boottime -1 0" };

	put_to_hit(self->fd, "k", "v");
	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		int pid;

		if (unshare(CLONE_NEWTIME))
			SKIP(return, "this kernel has no time namespaces");
		write_file("/proc/self/timens_offsets", offsets[i]);
		pid = fork();
		if (!pid)
			_exit(!comes_to_hit(self->fd, "k") || !holds(self->fd, "k", "v"));
		must_join(pid);
	}
}

/* So it looks to a process that has entered a namespace which is as far behind. */
TEST_F(idx, a_term_ends_although_the_boot_clock_is_put_back)
{
	put_to_hit(self->fd, "k", "v");
	hidden_seconds = 10;
	EXPECT_FALSE(hits(self->fd, "k"));
	hidden_seconds = 0;
	EXPECT_TRUE(comes_to_hit(self->fd, "k"));
}

static pthread_barrier_t turn;

static void let_the_other_run(void)
{
	pthread_barrier_wait(&turn);
	pthread_barrier_wait(&turn);
}

static void *hit_during_close(void *fd)
{
	bool hit;

	put_to_hit(*(int *)fd, "k", "v");
	let_the_other_run();
	hit = hits(*(int *)fd, "k");
	pthread_barrier_wait(&turn);
	return hit ? fd : NULL;
}

/* The number is free for a dup() before the module hears of the close. */
TEST_F(idx, no_thread_trusts_a_number_that_the_library_is_closing)
{
	int fd = must(yonder_open(self->name, YONDER_OPEN_WRITE));
	pthread_t thread;
	void *hit;

	pthread_barrier_init(&turn, NULL, 2);
	ASSERT_EQ(0, pthread_create(&thread, NULL, hit_during_close, &fd));
	pthread_barrier_wait(&turn);
	before_close = let_the_other_run;
	must(yonder_close(fd));
	before_close = NULL;
	pthread_join(thread, &hit);
	EXPECT_EQ(NULL, hit);
}

static unsigned long huge_shmem_kib(void)
{
	FILE *meminfo = fopen("/proc/meminfo", "r");
	unsigned long kib = 0;
	char line[128];

	while (fgets(line, sizeof(line), meminfo))
		if (!strncmp(line, "ShmemHugePages:", 15))
			kib = strtoul(line + 15, NULL, 10);
	fclose(meminfo);
	return kib;
}

TEST_F(idx, a_small_table_takes_no_huge_page)
{
	unsigned long before, after;
	bool hit;

	put(self->fd, "k", "too long for a slot");
	before = huge_shmem_kib();
	write_file(SHMEM_HUGE, "always");
	hit = comes_to_hit(self->fd, "k");
	after = huge_shmem_kib();
	write_file(SHMEM_HUGE, "never");
	EXPECT_TRUE(hit);
	EXPECT_GE(before, after);
}

#define RACED_KEYS	4
#define RACED_WORDS	25

struct race {
	int fd;
	bool over;
	uint64_t written[RACED_KEYS];
};

/* Each value is one number, repeated as often as that says. */
static size_t raced_len(uint64_t number)
{
	return 8 * (1 + number % RACED_WORDS);
}

static void *read_raced(void *arg)
{
	struct race *race = arg;

	for (uint64_t turn = 0; !__atomic_load_n(&race->over, __ATOMIC_RELAXED); turn++) {
		uint64_t key = turn % RACED_KEYS, words[RACED_WORDS];
		uint64_t least = __atomic_load_n(&race->written[key], __ATOMIC_SEQ_CST);
		size_t len;

		must(yonder_get(race->fd, &key, sizeof(key), words, sizeof(words), &len));
		if (words[0] < least || len != raced_len(words[0]) ||
		    memcmp(words, words + 1, len - 8) != 0)
			die("a get gave a value that is torn, or %ju after %ju", words[0], least);
	}
	return NULL;
}

static void write_raced(struct race *race, uint64_t number)
{
	uint64_t key = number % RACED_KEYS, words[RACED_WORDS];

	for (int i = 0; i < RACED_WORDS; i++)
		words[i] = number;
	must(yonder_put(race->fd, &key, sizeof(key), words, raced_len(number)));
	__atomic_store_n(&race->written[key], number, __ATOMIC_SEQ_CST);
}

TEST_F(idx, a_reader_races_writes_closes_and_resizes)
{
	struct records absent = { .first = 1000, .nr = 100 };
	struct race race = { .fd = self->fd };
	struct meter meter = meter_start(self->fd);
	uint64_t number = 0;
	pthread_t reader;

	while (number < RACED_KEYS)
		write_raced(&race, number++);
	ASSERT_EQ(0, pthread_create(&reader, NULL, read_raced, &race));
	for (; number < scaled(1000); number++) {
		write_raced(&race, number);
		if (number % 10 == 0) {
			records_try(self->fd, &absent, YONDER_OP_GET, -ENOENT);
			absent.first += absent.nr;
			close(dup(self->fd));
		}
		if (number % 400 == 399) {
			cache_mb_set(0);
			cache_mb_set(1);
		}
	}
	__atomic_store_n(&race.over, true, __ATOMIC_RELAXED);
	pthread_join(reader, NULL);
	EXPECT_LT(0, meter_read(&meter, YONDER_STAT_RECORD_HITS));
}

TEST_HARNESS_MAIN
