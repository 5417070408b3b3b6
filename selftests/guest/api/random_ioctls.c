// SPDX-License-Identifier: GPL-2.0-only
/*
 * Seeded random ioctls from several threads, while another changes their buffers
 * and unmaps them. YONDER_SEED picks the stream; the threads' timing is their own.
 *
 * Every argument lies in one piece of shared memory that is mapped twice. The
 * test writes through one view, and gives the kernel addresses in the other. It
 * runs with no capability, so it can touch neither the list of servers nor a disk.
 */

#include <fcntl.h>
#include <linux/capability.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "support/fixture.h"

#define NOBODY		65534
#define THREADS		4
#define CALLS		1000
#define DESCRIPTORS	8
#define COMMANDS_MAX	64

#define PAGE		4096UL
#define REGION_SIZE	(256 * PAGE)
/* A thread's part of the memory: an argument, operations, and the bytes that they name. */
#define PART		(8 * PAGE)
#define OPS_AT		PAGE
#define BYTES_AT	(2 * PAGE)
#define MEMORY_SIZE	(THREADS * PART + YONDER_VALUE_MAX)

FIXTURE_VARIANT_ADD(idx, leased) { .policy = YONDER_LEASES_AUTO };

/* The storm may only read the last two, which must come through unchanged. */
enum { INDEX, OTHER_INDEX, REGION, KEPT_INDEX, KEPT_REGION, NAMES };

static const uint32_t edges[] = {
	0, 0, 1, 1, 2, 3, 4, 8, 63, 64, 255, YONDER_KEY_MAX, YONDER_KEY_MAX + 1, PAGE, PAGE + 1,
	YONDER_VALUE_MAX, YONDER_VALUE_MAX + 1, 1U << 31, 0xffff8880, ~0U,
};

static struct {
	char names[NAMES][YONDER_NAME_MAX + 1];
	unsigned long commands[COMMANDS_MAX];
	unsigned int nr_commands;
	int fds[DESCRIPTORS];
	int memory;
	char *steady;
	char *shifting;
	unsigned int running;
	unsigned int successes;
	unsigned int faults;
} storm;

struct caller {
	pthread_t thread;
	uint64_t dice;
	size_t part;
};

static uint32_t below(struct caller *caller, uint32_t bound)
{
	return random_next(&caller->dice) % bound;
}

static uint32_t edge(struct caller *caller)
{
	return edges[below(caller, ARRAY_SIZE(edges))];
}

static uint64_t address(const struct caller *caller, size_t offset)
{
	return (uintptr_t)storm.shifting + caller->part + offset;
}

static uint64_t some_bytes(struct caller *caller)
{
	return address(caller, BYTES_AT + 8 * below(caller, PAGE / 8));
}

static uint32_t kind_of(unsigned int name)
{
	return name == REGION || name == KEPT_REGION ? YONDER_KIND_REGION : YONDER_KIND_INDEX;
}

/* The module says which there are, so a new one is tried without being listed here. */
static void find_commands(void)
{
	static char zeros[_IOC_SIZEMASK];
	int fd = open("/dev/yonder", O_RDWR);

	storm.commands[storm.nr_commands++] = YONDER_IOC_VERSION;
	storm.commands[storm.nr_commands++] = YONDER_IOC_STATS;
	storm.commands[storm.nr_commands++] = YONDER_IOC_SYNC;
	for (unsigned int nr = 0; nr < 0x50 && storm.nr_commands < COMMANDS_MAX; nr++) {
		for (size_t size = YONDER_WHY_SIZE; size < 2048; size += 8) {
			unsigned long command = _IOC(_IOC_READ | _IOC_WRITE, YONDER_IOC_MAGIC, nr,
						     size);

			if (!ioctl(fd, command, zeros) || errno != ENOTTY) {
				storm.commands[storm.nr_commands++] = command;
				memset(zeros, 0, size);
				break;
			}
		}
	}
	close(fd);
	if (storm.nr_commands < 20)
		die("found only %u commands", storm.nr_commands);
}

static void draw_batch(struct caller *caller, struct yonder_submit *submit, bool region)
{
	struct yonder_op *ops = (void *)(storm.steady + caller->part + OPS_AT);
	struct yonder_io *ios = (void *)ops;

	*submit = (struct yonder_submit){
		address(caller, OPS_AT), 1 + below(caller, 12), region ? YONDER_SUBMIT_REGION : 0
	};
	for (uint32_t i = 0; i < submit->nr && region; i++)
		ios[i] = (struct yonder_io){
			.opcode = YONDER_IO_READ + below(caller, 4),
			.flags = !below(caller, 8),
			.len = below(caller, 2) ? 8 : below(caller, 2 * PAGE),
			.offset = 8ULL * below(caller, REGION_SIZE / 8),
			.addr = some_bytes(caller),
		};
	for (uint32_t i = 0; i < submit->nr && !region; i++)
		ops[i] = (struct yonder_op){
			.opcode = YONDER_OP_GET + below(caller, YONDER_OP_LOAD),
			.flags = below(caller, 8) ? 0 : below(caller, 16),
			.key_len = 1 + below(caller, below(caller, 4) ? 2 : YONDER_KEY_MAX),
			.value_len = below(caller, below(caller, 2) ? 16 : PAGE),
			.aux_len = below(caller, 3),
			.key = some_bytes(caller),
			.value = some_bytes(caller),
			.aux = some_bytes(caller),
			.limit = below(caller, 8),
		};
}

/* An argument that is likely to be accepted. */
static void draw_argument(struct caller *caller, unsigned long command, void *arg)
{
	struct yonder_array array = { some_bytes(caller), below(caller, 4) };
	unsigned int name = below(caller, NAMES);
	bool region = kind_of(name) == YONDER_KIND_REGION;

	switch (command) {
	case YONDER_IOC_SERVER_LIST:
	case YONDER_IOC_LIST:
	case YONDER_IOC_DISK_LIST:
		*(struct yonder_list *)arg = (struct yonder_list){ array };
		return;
	case YONDER_IOC_LEASE:
		*(struct yonder_lease *)arg = (struct yonder_lease){
			some_bytes(caller), some_bytes(caller), below(caller, 3), below(caller, 3),
			below(caller, 4)
		};
		return;
	case YONDER_IOC_CHECK:
		*(struct yonder_check *)arg = (struct yonder_check){ below(caller, 2) };
		return;
	case YONDER_IOC_ADVISE:
	case YONDER_IOC_FLUSH:
	case YONDER_IOC_REFRESH:
		*(struct yonder_span *)arg = (struct yonder_span){
			below(caller, REGION_SIZE), edge(caller),
			command == YONDER_IOC_ADVISE ? below(caller, 7) : 0
		};
		return;
	case YONDER_IOC_REGISTER:
	case YONDER_IOC_UNREGISTER:
		*(struct yonder_buffer *)arg = (struct yonder_buffer){ address(caller, 0), PART };
		return;
	case YONDER_IOC_RUN:
		*(struct yonder_run_task *)arg = (struct yonder_run_task){
			"fill", below(caller, REGION_SIZE), edge(caller), 2, .args = "7"
		};
		return;
	case YONDER_IOC_COPY:
		*(struct yonder_copy_range *)arg = (struct yonder_copy_range){
			.source = storm.fds[below(caller, DESCRIPTORS)],
			.offset = below(caller, REGION_SIZE), .len = edge(caller),
		};
		return;
	case YONDER_IOC_CREATE:
		*(struct yonder_create *)arg = (struct yonder_create){
			.kind = kind_of(name), .size = region ? REGION_SIZE : 0,
			.lease_policy = region ? 0 : below(caller, 3),
		};
		break;
	case YONDER_IOC_INFO:
		*(struct yonder_info *)arg = (struct yonder_info){
			.shares = array, .holders = array,
		};
		break;
	case YONDER_IOC_DROP:
		name = below(caller, 8) ? MAX(name, KEPT_INDEX) : name;
		break;
	case YONDER_IOC_SETATTR:
		*(struct yonder_setattr *)arg = (struct yonder_setattr){
			.valid = below(caller, 8), .mode = 0600 | below(caller, 0100),
		};
		break;
	case YONDER_IOC_RESIZE:
		*(struct yonder_resize *)arg = (struct yonder_resize){
			.size = REGION_SIZE + below(caller, REGION_SIZE),
		};
		break;
	case YONDER_IOC_OPEN:
		*(struct yonder_open *)arg = (struct yonder_open){
			.kind = kind_of(name), .flags = below(caller, 8),
		};
		break;
	}
	memcpy(arg, storm.names[name], sizeof(storm.names[name]));
}

/* Others may be inside the descriptor that this replaces. */
static void rebind(struct caller *caller, unsigned int slot)
{
	unsigned int name = slot % NAMES;
	struct yonder_open req = { .kind = kind_of(name), .flags = name < KEPT_INDEX };
	struct yonder_buffer buffer = { (uintptr_t)storm.shifting, THREADS * PART };
	int fd = open("/dev/yonder", O_RDWR);

	if (name == OTHER_INDEX)
		req.flags |= YONDER_OPEN_WRITE_BACK;
	memcpy(req.name, storm.names[name], sizeof(req.name));
	if (below(caller, 8) && !ioctl(fd, YONDER_IOC_OPEN, &req) && below(caller, 4))
		ioctl(fd, YONDER_IOC_REGISTER, &buffer);
	if (dup2(fd, storm.fds[slot]) < 0)
		die("dup2: %m");
	close(fd);
}

/* Whole words and from a short list, so that no address comes to name the test's own memory. */
static void spoil_word(struct caller *caller, size_t offset, size_t len)
{
	uint32_t *words = (uint32_t *)(storm.steady + offset);

	__atomic_store_n(&words[below(caller, len / 4)], edge(caller), __ATOMIC_RELAXED);
}

static long call(struct caller *caller, unsigned int slot)
{
	unsigned long command = storm.commands[below(caller, storm.nr_commands)];
	bool region = kind_of(slot % NAMES) == YONDER_KIND_REGION;
	char *bytes = storm.shifting + caller->part + BYTES_AT;
	unsigned int choice = below(caller, 16);
	void *arg = storm.steady + caller->part;
	int fd = storm.fds[slot];

	if (choice == 0)
		return pread(fd, bytes, below(caller, PART), below(caller, REGION_SIZE));
	if (choice == 1)
		return pwrite(fd, bytes, below(caller, PART), below(caller, REGION_SIZE));

	memset(arg, 0, PAGE);
	if (choice < 10) {
		command = YONDER_IOC_SUBMIT;
		draw_batch(caller, arg, region);
	} else {
		draw_argument(caller, command, arg);
	}
	/* A spoiled name would make an object that nobody drops. */
	if (command == YONDER_IOC_CREATE) {
		struct yonder_create create;

		draw_argument(caller, command, &create);
		((uint32_t *)&create.kind)[below(caller, 40)] = edge(caller);
		return ioctl(fd, command, &create);
	}

	if (!below(caller, 4))
		spoil_word(caller, caller->part, _IOC_SIZE(command) ?: 4);
	if (!below(caller, 4))
		spoil_word(caller, caller->part + OPS_AT, 4 * sizeof(struct yonder_op));
	if (!below(caller, 64))
		command ^= 1UL << (_IOC_SIZESHIFT + below(caller, 16));
	return ioctl(fd, command, address(caller, 0));
}

static void *keep_calling(void *arg)
{
	struct caller *caller = arg;

	for (unsigned long i = 0; i < scaled(CALLS); i++) {
		unsigned int slot = below(caller, DESCRIPTORS);

		if (!below(caller, 40))
			rebind(caller, slot);
		if (call(caller, slot) >= 0)
			__atomic_fetch_add(&storm.successes, 1, __ATOMIC_RELAXED);
		else if (errno == EFAULT)
			__atomic_fetch_add(&storm.faults, 1, __ATOMIC_RELAXED);
		else if (errno == EUCLEAN || errno == ETIMEDOUT || errno == ECOMM || errno >= 512)
			die("a call on a healthy pool gave: %m");
	}
	__atomic_fetch_sub(&storm.running, 1, __ATOMIC_RELAXED);
	return NULL;
}

static void remap(size_t offset, int protection)
{
	if (mmap(storm.shifting + offset, PAGE, protection, MAP_SHARED | MAP_FIXED, storm.memory,
		 offset) == MAP_FAILED)
		die("mmap: %m");
}

static void meddle(struct caller *meddler)
{
	while (__atomic_load_n(&storm.running, __ATOMIC_RELAXED)) {
		size_t page = below(meddler, THREADS) * PART + below(meddler, 4) * PAGE;

		spoil_word(meddler, page, 512);
		remap(page, below(meddler, 2) ? PROT_NONE : PROT_READ);
		usleep(500);
		remap(page, PROT_READ | PROT_WRITE);
	}
}

static void run_storm(uint64_t seed)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
	struct caller callers[THREADS], meddler = { .dice = seed };

	if (syscall(SYS_capset, &header, none))
		die("capset: %m");
	storm.memory = memfd_create("storm", 0);
	if (ftruncate(storm.memory, MEMORY_SIZE))
		die("ftruncate: %m");
	storm.steady = mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, storm.memory, 0);
	storm.shifting = mmap((void *)(1UL << 36), MEMORY_SIZE, PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_FIXED_NOREPLACE, storm.memory, 0);
	if (storm.steady == MAP_FAILED || storm.shifting == MAP_FAILED)
		die("mmap: %m");
	find_commands();
	for (unsigned int slot = 0; slot < DESCRIPTORS; slot++) {
		storm.fds[slot] = dup(storm.memory);
		rebind(&meddler, slot);
	}

	storm.running = THREADS;
	for (size_t i = 0; i < THREADS; i++) {
		callers[i] = (struct caller){ .dice = random_next(&seed), .part = i * PART };
		for (size_t at = BYTES_AT; at < PART; at++)
			storm.steady[i * PART + at] = 0x80 | below(&meddler, 32);
		if (pthread_create(&callers[i].thread, NULL, keep_calling, &callers[i]))
			die("cannot start a thread");
	}
	meddle(&meddler);
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(callers[i].thread, NULL);

	fprintf(stderr, "# %u commands; of %lu calls, %u succeeded and %u met a bad address\n",
		storm.nr_commands, THREADS * scaled(CALLS), storm.successes, storm.faults);
	if (storm.successes < CALLS / 4 || !storm.faults)
		die("the storm did not get far");
}

static bool is_all_zeros(const char *region)
{
	static char bytes[REGION_SIZE + 1];
	int fd = must(yonder_region_open(region, 0));
	ssize_t len = pread(fd, bytes, sizeof(bytes), 0);

	must(yonder_close(fd));
	return len == REGION_SIZE && !bytes[0] && !memcmp(bytes, bytes + 1, len);
}

/* The fixture then checks each index that is left, and finds no leak in it. */
TEST_F(idx, random_calls_harm_nothing)
{
	const struct records kept = { .nr = 200 };
	uint64_t seed = strtoull(getenv("YONDER_SEED") ?: "1", NULL, 0);
	int fd, err, child;

	for (unsigned int i = 0; i < NAMES; i++) {
		snprintf(storm.names[i], sizeof(storm.names[i]), "%s.%u", self->name, i);
		if (kind_of(i) == YONDER_KIND_REGION)
			must(yonder_region_create(storm.names[i], REGION_SIZE, NULL, NULL, 0));
		else
			must(yonder_index_create(storm.names[i], NULL, i % 2));
		if (i >= KEPT_INDEX) {
			must(yonder_object_chown(storm.names[i], NOBODY, NOBODY));
			must(yonder_object_chmod(storm.names[i], 0644));
		}
	}
	fd = must(yonder_open(storm.names[KEPT_INDEX], YONDER_OPEN_WRITE));
	records_put(fd, &kept);

	child = fork();
	if (!child) {
		run_storm(seed);
		_exit(0);
	}
	must_join(child);

	records_walk(fd, &kept, 0);
	EXPECT_TRUE(is_all_zeros(storm.names[KEPT_REGION]));
	for (unsigned int i = 0; i < NAMES; i++) {
		double start = now();

		do
			err = yonder_object_drop(storm.names[i], YONDER_KIND_REGION);
		while (err == -EBUSY && keep_polling(start));
		EXPECT_TRUE(!err || err == -ENOENT || err == -EMEDIUMTYPE) TH_LOG("%d", err);
	}
}

static void write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);

	if (fd < 0 || write(fd, text, strlen(text)) < 0)
		die("cannot write %s: %m", path);
	close(fd);
}

#define CGROUP		"/sys/fs/cgroup/yonder-selftest"

static unsigned long kernel_mib(void)
{
	FILE *stat = fopen(CGROUP "/memory.stat", "r");
	char line[128];

	while (stat && fgets(line, sizeof(line), stat)) {
		if (!strncmp(line, "kernel ", strlen("kernel "))) {
			fclose(stat);
			return strtoul(line + strlen("kernel "), NULL, 10) >> 20;
		}
	}
	die("the cgroup does not count kernel memory");
}

/* The batch asks for 4 GiB of buffers. The kernel counts in steps, and a moment late. */
TEST_F(idx, kernel_memory_is_charged_and_bounded)
{
	static struct yonder_op ops[YONDER_BATCH_MAX];
	static char value[YONDER_VALUE_MAX];
	double start;

	write_file("/sys/fs/cgroup/cgroup.subtree_control", "+memory");
	ASSERT_TRUE(!mkdir(CGROUP, 0755) || errno == EEXIST);
	write_file(CGROUP "/cgroup.procs", "0");

	for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
		yonder_prep_get(&ops[i], "k", 1, value, sizeof(value));
	must(yonder_submit(self->fd, ops, ARRAY_SIZE(ops)));
	EXPECT_EQ(-ENOENT, ops[ARRAY_SIZE(ops) - 1].status);
	for (start = now(); kernel_mib() < 16 && keep_polling(start);)
		;
	EXPECT_LE(16, kernel_mib());
	EXPECT_GE(24, kernel_mib());

	must(yonder_close(self->fd));
	for (start = now(); kernel_mib() > 1 && keep_polling(start);)
		;
	EXPECT_GE(1, kernel_mib());
	write_file("/sys/fs/cgroup/cgroup.procs", "0");
	EXPECT_EQ(0, rmdir(CGROUP));
}

TEST_HARNESS_MAIN
