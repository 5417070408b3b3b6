// SPDX-License-Identifier: GPL-2.0-only
/* Offload changes no result. selftests/guest/index/offload.sh sets the pool up. */

#include "support/fixture.h"

#define KEYS	3000
#define BATCH	64
#define ROOM	2048

FIXTURE_VARIANT_ADD(idx, exclusive) { .policy = YONDER_LEASES_AUTO };
FIXTURE_VARIANT_ADD(idx, shared) { .policy = YONDER_LEASES_OFF };

struct batch {
	struct yonder_op ops[BATCH];
	uint64_t keys[BATCH][2];
	char buffers[BATCH][ROOM];
};

/* There are few values, so that swaps succeed. The longest lies out of line. */
static void prepare(struct batch *batch, unsigned int i, enum yonder_opcode opcode, uint64_t *state)
{
	static const char *const values[] = { "", "a", "middling value" };
	static const char far[600] = "far";
	uint64_t key = random_next(state) % KEYS, dice = random_next(state);
	const char *value = dice % 16 ? values[dice % 3] : far, *old = values[dice / 16 % 3];
	struct yonder_op *op = &batch->ops[i];
	uint64_t *keys = batch->keys[i];

	yonder_key_from_u64(&keys[0], key);
	yonder_key_from_u64(&keys[1], key + dice / 64 % 300);
	if (opcode == YONDER_OP_GET) {
		yonder_prep_get(op, keys, 8, batch->buffers[i], ROOM);
	} else if (opcode == YONDER_OP_SCAN) {
		yonder_prep_scan(op, keys, 8, keys + 1, 8, batch->buffers[i], ROOM, dice % 40);
		op->flags = dice >> 32;
		op->flags &= YONDER_OP_REVERSE | YONDER_OP_AFTER | YONDER_OP_KEYS_ONLY;
	} else if (opcode == YONDER_OP_COUNT) {
		yonder_prep_count(op, keys, 8, keys + 1, 8);
	} else if (opcode == YONDER_OP_DELETE) {
		yonder_prep_delete(op, keys, 8);
	} else if (opcode == YONDER_OP_CAS) {
		yonder_prep_cas(op, keys, 8, old, strlen(old), value,
				value == far ? sizeof(far) : strlen(value));
	} else {
		yonder_prep(op, opcode, keys, 8, value, value == far ? sizeof(far) : strlen(value),
			    NULL, 0);
	}
}

/* Returns how many of the batch's reads the servers did. */
static uint64_t run(int fd, struct batch *batch, const char *policy, enum yonder_opcode opcode,
		    uint64_t seed)
{
	struct meter meter = meter_start(fd);

	offload_set(policy);
	for (unsigned int i = 0; i < BATCH; i++)
		prepare(batch, i, opcode, &seed);
	must(yonder_submit(fd, batch->ops, BATCH));
	return meter_read(&meter, YONDER_STAT_OFFLOADED);
}

static void compare(const struct batch *called, const struct batch *plain)
{
	for (unsigned int i = 0; i < BATCH; i++) {
		const struct yonder_op *a = &called->ops[i], *b = &plain->ops[i];

		if (a->status != b->status || a->count != b->count ||
		    a->result_len != b->result_len)
			die("opcode %u gave %d, %llu records and %u bytes, not %d, %llu and %u",
			    a->opcode, a->status, a->count, a->result_len, b->status, b->count,
			    b->result_len);
		if (a->status && a->status != -ENOENT && a->status != -EEXIST &&
		    a->status != -ESTALE)
			die("opcode %u gave %d", a->opcode, a->status);
		if (memcmp(called->buffers[i], plain->buffers[i], a->result_len) != 0)
			die("opcode %u gave other bytes", a->opcode);
	}
}

TEST_F(idx, always_agrees_with_never)
{
	uint64_t offloaded[YONDER_OP_COUNT + 1] = {};
	static struct batch called, plain;
	char name[64];
	int twin;

	snprintf(name, sizeof(name), "%s-twin", self->name);
	must(yonder_index_create(name, NULL, variant->policy));
	twin = must(yonder_open(name, YONDER_OPEN_WRITE));

	for (uint64_t round = 1; round <= scaled(200); round++) {
		enum yonder_opcode opcode = YONDER_OP_GET + round % YONDER_OP_COUNT;

		offloaded[opcode] += run(self->fd, &called, "always", opcode, round);
		ASSERT_EQ(0, run(twin, &plain, "never", opcode, round));
		compare(&called, &plain);
	}

	for (int opcode = YONDER_OP_GET; opcode <= YONDER_OP_COUNT; opcode++) {
		bool reads = opcode == YONDER_OP_GET || opcode >= YONDER_OP_SCAN;
		/* A shared write goes to the server whatever the policy, so it is no offload. */
		bool expected = reads || variant->policy == YONDER_LEASES_AUTO;

		EXPECT_TRUE(expected ? offloaded[opcode] > BATCH : !offloaded[opcode])
			TH_LOG("opcode %d: %lu offloaded", opcode, offloaded[opcode]);
	}
	EXPECT_EQ(index_check(twin).records, index_check(self->fd).records);
	must(yonder_close(twin));
}

static uint64_t statistic(const char *index, const char *name)
{
	char path[256];

	snprintf(path, sizeof(path), "/sys/kernel/yonder/indexes/%s/%s", index, name);
	return read_number(path);
}

TEST_F(idx, auto_tries_both_ways_and_shows_it)
{
	struct records set = { .nr = 2048, .scattered = true };

	offload_set("never");
	records_put(self->fd, &set);
	EXPECT_EQ(0, statistic(self->name, "by_call_ns"));

	offload_set("auto");
	records_get(self->fd, &set);
	EXPECT_LT(0, statistic(self->name, "by_verbs_ns"));
	EXPECT_LT(0, statistic(self->name, "by_call_ns"));
	EXPECT_LT(0, statistic(self->name, "offload_pct"));
	EXPECT_GT(100, statistic(self->name, "offload_pct"));
}

TEST_F(idx, several_processes_call_at_once)
{
	struct records set = { .nr = 2000, .stride = 4, .scattered = true };
	struct meter meter = meter_start(self->fd);
	int children[4];

	offload_set("always");
	for (set.first = 0; set.first < set.stride; set.first++) {
		children[set.first] = fork();
		if (children[set.first])
			continue;
		records_put(self->fd, &set);
		set.version++;
		records_put(self->fd, &set);
		records_get(self->fd, &set);
		_exit(0);
	}
	for (size_t i = 0; i < set.stride; i++)
		must_join(children[i]);
	EXPECT_EQ(set.nr * set.stride, records_count(self->fd));
	EXPECT_GT(meter_read(&meter, YONDER_STAT_OFFLOADED), set.nr);
}

TEST_HARNESS_MAIN
