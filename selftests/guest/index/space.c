// SPDX-License-Identifier: GPL-2.0-only
// long form only: leased
/* Memory comes back, and is used again. */

#include "support/fixture.h"

FIXTURE_VARIANT_ADD(idx, shared) { .policy = YONDER_LEASES_OFF };
FIXTURE_VARIANT_ADD(idx, leased) { .policy = YONDER_LEASES_AUTO };

static const struct records loaded = { .nr = 5000 };

/* A host hands back what it has freed in the background. */
static uint64_t remote_bytes_once_below(const char *name, uint64_t goal)
{
	double start = now();
	uint64_t bytes;

	do
		bytes = index_stat(name).remote_bytes;
	while (bytes > goal && keep_polling(start));
	return bytes;
}

/* Loads @set, deletes its first 90%, and returns what share of the memory is left. */
static unsigned int percent_left(int fd, const char *name, const struct records *set)
{
	struct records most = records_slice(set, 0, set->nr * 9 / 10);
	struct records rest = records_slice(set, most.nr, set->nr - most.nr);
	uint64_t before;

	records_put(fd, set);
	before = index_check(fd).allocated_bytes;
	records_delete(fd, &most);
	records_get(fd, &rest);
	return (remote_bytes_once_below(name, before * 3 / 10) * 100 + before - 1) / before;
}

TEST_F(idx, deleting_at_random_shrinks)
{
	struct records set = loaded;

	set.scattered = true;
	EXPECT_GE(30, percent_left(self->fd, self->name, &set));
}

TEST_F(idx, deleting_a_range_shrinks)
{
	EXPECT_GE(30, percent_left(self->fd, self->name, &loaded));
}

TEST_F(idx, endless_overwrite_is_bounded)
{
	struct records set = { .nr = 32 };
	uint64_t written = 0, most = 0;

	for (; set.version < scaled(60); set.version++) {
		uint64_t bytes;

		set.value_len = set.version % 4 ? 6000 + set.version % 7 * 1000 : 8;
		records_put(self->fd, &set);
		written += set.nr * set.value_len;
		bytes = index_stat(self->name).remote_bytes;
		if (bytes > most)
			most = bytes;
	}
	TH_LOG("wrote %ju bytes in at most %ju", written, most);
	EXPECT_GE(4 << 20, most);
	EXPECT_LE(12 << 20, written);
}

TEST_F(idx, a_queue_is_bounded)
{
	struct records tail = { .nr = 200, .value_len = 100 }, head = tail;
	uint64_t early = 0;
	unsigned long round;

	records_put(self->fd, &tail);
	for (round = 0; round < scaled(20); round++) {
		tail.first += tail.nr;
		records_put(self->fd, &tail);
		records_delete(self->fd, &head);
		head.first += head.nr;
		if (round == 1)
			early = index_check(self->fd).allocated_bytes;
	}
	records_walk(self->fd, &tail, 0);
	EXPECT_GE(2 * early, remote_bytes_once_below(self->name, 2 * early));
}

static uint64_t pool_free(void)
{
	struct yonder_server_info *servers;
	int i, nr = must(yonder_server_list(&servers));
	uint64_t sum = 0;

	for (i = 0; i < nr; i++)
		sum += servers[i].free;
	free(servers);
	return sum;
}

TEST_F(idx, empty_segments_go_back)
{
	struct records set = { .nr = 64, .value_len = 256 << 10 };
	uint64_t goal = index_stat(self->name).segment_bytes + set.nr * set.value_len / 4;
	uint64_t free_goal = pool_free() - goal;
	double start;

	records_put(self->fd, &set);
	EXPECT_LE(set.nr * set.value_len, index_stat(self->name).segment_bytes);
	records_delete(self->fd, &set);

	start = now();
	while (index_stat(self->name).segment_bytes > goal || pool_free() < free_goal) {
		ASSERT_TRUE(keep_polling(start))
			TH_LOG("%llu bytes in segments", index_stat(self->name).segment_bytes);
	}

	set.nr = 4;
	records_put(self->fd, &set);
	records_get(self->fd, &set);
}

static int servers_with_room(const char *name, uint64_t room)
{
	struct yonder_share *shares;
	int nr = must(yonder_object_shares(name, &shares)), count = 0;

	while (nr--)
		count += shares[nr].segment_bytes >= shares[nr].remote_bytes + room;
	free(shares);
	return count;
}

/* Less than 512 KiB of the room is in the first segment, of nodes. */
TEST_F(idx, a_large_index_grows_on_several_servers_at_once)
{
	struct records set = { .nr = 16, .value_len = 64 << 10 };

	while (servers_with_room(self->name, 1 << 20) < 2) {
		ASSERT_GT(64 << 20, set.first * set.value_len);
		records_put(self->fd, &set);
		set.first += set.nr;
	}
	EXPECT_LE(12 << 20, set.first * set.value_len);
}

TEST_HARNESS_MAIN
