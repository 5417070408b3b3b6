// SPDX-License-Identifier: GPL-2.0-only
/* Stores that outlast their server: what a restart keeps, and what it refuses. */

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <yonder/wire/lease.h>

#include "support/server/lasting.h"
#include "unit/server/fixture.h"

static const char *path;

static struct store *const store = &servers[0].store;

/* Server 0 has a store of the variant's kind, and is the home. */
FIXTURE(lasting) {};
FIXTURE_VARIANT(lasting) { const struct store_kind *kind; };
FIXTURE_VARIANT_ADD(lasting, shm) { &shm_store };
FIXTURE_VARIANT_ADD(lasting, file) { &file_store };

FIXTURE_SETUP(lasting)
{
	path = lasting_choose(0, variant->kind);
	mock_start();
}

FIXTURE_TEARDOWN(lasting)
{
	mock_stop();
	lasting_remove();
}

FIXTURE(shm) {};

FIXTURE_SETUP(shm)
{
	path = lasting_choose(0, &shm_store);
	mock_start();
}

FIXTURE_TEARDOWN(shm)
{
	mock_stop();
	lasting_remove();
}

static u8 *first_segment(void)
{
	require(!call(A->home, KEYS, page, OBJECT) && A->home->reply.len);
	return mock_memory(0, reply_of(A->home, key));
}

/* An index with a node on each server. */
static void populate(void)
{
	make_index(YONDER_LEASES_AUTO);
	for (u32 server = 0; server < SERVERS; server++) {
		add_segment(A->home, &A->links[server].client, SEGMENT(YONDER_WIRE_NODES), SETTLED);
		require(!alloc(&A->links[server].client, YONDER_WIRE_NODES, NODE_SIZE, 1, 0));
	}
	memset(first_segment(), 'x', NODE_SIZE);
}

static void crash(void)
{
	mock_kill(0);
	mock_restart(0);
}

static void start_again(void)
{
	require(!mock_server_start(0));
	host_connect(A, 0);
}

/* With server 0 stopped. Returns why it does not start. */
static int refusal(void)
{
	u64 sum = file_sum(path);
	int err = mock_server_start(0);

	require(err && file_sum(path) == sum);
	return err;
}

static u64 offset_of_first(enum yonder_store_type type)
{
	u64 offset = store_block_next(store, NULL, type) - store->blocks;

	if (store->kind != &file_store)
		return offset + SZ_64K;
	return offset + (store->state->members ? YONDER_STORE_HEAD : YONDER_STORE_PAGE);
}

static void flip(u64 offset)
{
	int fd = open(path, O_RDONLY);
	u8 byte;

	require(pread(fd, &byte, 1, offset) == 1);
	close(fd);
	byte ^= 0x10;
	file_poke(path, offset, &byte, 1);
}

static void refuses_flips(u64 from, size_t len)
{
	for (u64 at = from; at < from + len; at += 3) {
		flip(at);
		if (refusal() != -EUCLEAN)
			die("a bit flipped at %llu is not taken for damage", at);
		flip(at);
	}
}

TEST_F(lasting, a_clean_stop_keeps_everything)
{
	u64 id = servers[0].server.id, connection = le64_to_cpu(C->home->welcome.connection);

	populate();
	ASSERT_EQ(0, alloc(A->home, YONDER_WIRE_NODES, NODE_SIZE, 1, 5));
	mock_restart(0);
	mock_wait(10000);

	EXPECT_EQ(id, servers[0].server.id);
	EXPECT_GT(le64_to_cpu(A->home->welcome.connection), connection);
	EXPECT_EQ('x', first_segment()[NODE_SIZE - 1]);
	ASSERT_EQ(0, call(A->home, LOOKUP, name, .name = "index"));
	EXPECT_EQ(2, le32_to_cpu(reply_of(A->home, object)->segments));
	EXPECT_EQ(-ESTALE, alloc(A->home, YONDER_WIRE_NODES, NODE_SIZE, 1, 4));
	ASSERT_EQ(0, alloc(A->home, YONDER_WIRE_NODES, NODE_SIZE, 1, 5));
	EXPECT_EQ(2 * NODE_SIZE, le32_to_cpu(reply_of(A->home, extent)->offset));
}

TEST_F(lasting, damage_to_any_record_is_refused)
{
	u64 object, segment;
	u8 page[YONDER_STORE_PAGE] = {};

	populate();
	object = offset_of_first(YONDER_STORE_OBJECT);
	segment = offset_of_first(YONDER_STORE_SEGMENT);
	mock_server_stop(0);
	refuses_flips(offsetof(struct yonder_store_super, reserved),
		      offsetofend(struct yonder_store_super, journal.offset) -
		      offsetof(struct yonder_store_super, reserved));
	refuses_flips(object, offsetof(struct yonder_store_object, table[3]));
	refuses_flips(segment, offsetof(struct yonder_store_segment, bitmap[1]));
	start_again();
	EXPECT_EQ('x', first_segment()[0]);

	mock_server_stop(0);
	file_poke(path, segment, page, sizeof(page));
	EXPECT_EQ(-EUCLEAN, refusal());
	unlink(path);
	start_again();
}

TEST_F(lasting, the_member_list_is_kept_and_checked)
{
	static u8 longest[YONDER_WIRE_BODY_MAX + 1];
	size_t len;
	u32 first;

	populate();
	ASSERT_EQ(0, store_set_members(store, NULL, 0));
	EXPECT_EQ(NULL, store_members(store, &len));
	ASSERT_EQ(0, members_store(store, 1));
	mock_restart(0);
	EXPECT_EQ(1, members_epoch(store));
	EXPECT_EQ(-EMSGSIZE, store_set_members(store, longest, sizeof(longest)));
	EXPECT_EQ(1, members_epoch(store));

	while (extent_alloc(&store->block_map, 1, 1, &first))
		;
	memset(longest, 'm', sizeof(longest));
	ASSERT_EQ(0, store_set_members(store, longest, YONDER_WIRE_BODY_MAX));
	EXPECT_EQ(0, memcmp(store_members(store, &len), longest, YONDER_WIRE_BODY_MAX));
	ASSERT_EQ(0, members_store(store, 2));
	first = le32_to_cpu(store->state->members) * YONDER_STORE_PAGE;
	mock_server_stop(0);
	refuses_flips(first, 32);
	refuses_flips(first + YONDER_STORE_PAGE - 1, 1);
	start_again();
	EXPECT_EQ(2, members_epoch(store));
	EXPECT_EQ('x', first_segment()[0]);
}

static u32 stored_format(void)
{
	struct yonder_store_super super;
	int fd = open(path, O_RDONLY);

	require(read(fd, &super, sizeof(super)) == sizeof(super));
	close(fd);
	return le32_to_cpu(super.version);
}

/* selftests/guest/server/format1.sh does this with what the first release wrote. */
TEST_F(lasting, format_1_is_migrated_unless_it_is_refused)
{
	u64 object;

	populate();
	store_set(store, store->state, members, 0);
	store->super->version = LE32(1);
	object = offset_of_first(YONDER_STORE_OBJECT);
	mock_server_stop(0);
	refuses_flips(object + 20, 1);
	EXPECT_EQ(1, stored_format());
	start_again();
	EXPECT_EQ(2, stored_format());
	EXPECT_EQ('x', first_segment()[0]);
}

TEST_F(lasting, what_is_cut_short_newer_or_foreign_is_refused)
{
	static const char text[] = "root:x:0:0\n";
	struct stat info;

	populate();
	mock_server_stop(0);
	ASSERT_EQ(0, stat(path, &info));
	for (off_t len = info.st_size - 1; len > 8; len /= 7) {
		ASSERT_EQ(0, truncate(path, len));
		EXPECT_EQ(-EUCLEAN, refusal());
	}
	file_poke(path, offsetof(struct yonder_store_super, version),
		  &(__le32){ LE32(YONDER_STORE_VERSION + 1) }, sizeof(__le32));
	EXPECT_EQ(-EPROTONOSUPPORT, refusal());

	unlink(path);
	file_poke(path, 0, text, sizeof(text));
	EXPECT_EQ(-EMEDIUMTYPE, refusal());
	unlink(path);
	file_poke(path, SZ_1M, text, sizeof(text));
	EXPECT_EQ(-EMEDIUMTYPE, refusal());
	unlink(path);
	start_again();
}

TEST_F(lasting, a_resize_stands_until_the_size_is_changed)
{
	struct phrase why;

	populate();
	EXPECT_EQ(-ENOMEM, store_resize(store, 1ULL << 50, &why));
	ASSERT_EQ(0, store_resize(store, 4 * LASTING_SIZE, &why));
	add_segment(A->home, A->home, SEGMENT(YONDER_WIRE_VALUES, .size = LE32(3 * LASTING_SIZE)),
		    CREATED);
	mock_wait(0);
	mock_restart(0);
	EXPECT_EQ(4 * LASTING_SIZE, store->size);

	mock_stores[0].size = SZ_64K;
	mock_restart(0);
	EXPECT_EQ(SZ_64K, store->size);
	EXPECT_EQ(0, store_free_bytes(store));
	EXPECT_EQ('x', first_segment()[0]);
}

TEST_F(lasting, one_in_use_is_refused)
{
	u64 sum = file_sum(path);
	static struct store second;

	EXPECT_EQ(-EBUSY, store_open(&second, &mock_stores[0]));
	EXPECT_EQ(sum, file_sum(path));
}

TEST_F(shm, what_is_freed_goes_back_to_the_host)
{
	struct stat empty, full, freed;

	make_index(YONDER_LEASES_AUTO);
	fstat(store->fd, &empty);
	add_segment(A->home, A->home, SEGMENT(YONDER_WIRE_VALUES, .size = LE32(SZ_1M)), SETTLED);
	fstat(store->fd, &full);
	ASSERT_EQ(0, call(A->home, DROP, id, OBJECT));
	fstat(store->fd, &freed);
	EXPECT_GE(full.st_blocks - empty.st_blocks, SZ_1M / 512);
	EXPECT_EQ(SZ_1M / 512, full.st_blocks - freed.st_blocks);
}

TEST_F(shm, whole_redo_records_are_finished_and_torn_ones_are_not)
{
	const struct snapshot_reader *readers = servers[0].server.snapshots.readers;
	u8 *slots = mock_redo_slots(0, A->home), *memory;

	populate();
	write_redo(slots, ID, 0, 0, NODE_SIZE, 'a');
	write_redo(slots + YONDER_REDO_SLOT, ID, 0, NODE_SIZE, NODE_SIZE, 'b');
	slots[2 * YONDER_REDO_SLOT - 1] = 0;
	write_redo(readers[0].redo, ID, 0, 2 * NODE_SIZE, NODE_SIZE, 'c');
	readers[0].redo->sum = LE64(REDO_WHOLE);
	write_redo(readers[1].redo, ID, 0, 3 * NODE_SIZE, NODE_SIZE, 'e');
	readers[1].redo->sum = 0;
	crash();

	memory = first_segment();
	EXPECT_EQ('a', memory[NODE_SIZE - 1]);
	EXPECT_EQ(0, memory[NODE_SIZE]);
	EXPECT_EQ('c', memory[3 * NODE_SIZE - 1]);
	EXPECT_EQ(0, memory[3 * NODE_SIZE]);
	memory[0] = 'd';
	crash();
	EXPECT_EQ('d', first_segment()[0]);
}

/* Returns how long it took. */
static u64 get_lease(struct host *host)
{
	u64 start = clock_ms;

	host_open(host, ID, YONDER_WIRE_OPEN_CLEAN);
	while (mock_await(host->home, post(host->home, WANT, want, OBJECT,
					   LE32(YONDER_WIRE_WRITING)), 2000))
		require(clock_ms - start < 20000);
	return clock_ms - start;
}

TEST_F(shm, a_restarted_home_waits_out_a_holder_and_fences_it_everywhere)
{
	populate();
	get_lease(B);
	/* It knows nothing of the crash, and the other server goes on hearing from it. */
	B->frozen = true;
	crash();
	crash();
	B->frozen = false;

	EXPECT_GE(get_lease(A), TERM_MS);
	EXPECT_TRUE(host_is_fenced(B, 1));
	EXPECT_EQ(1, A->fences);

	/* That is not done twice. */
	crash();
	EXPECT_EQ(0, get_lease(A));
}

TEST_F(shm, two_records_of_one_holder_are_refused)
{
	const struct yonder_store_holder *first;
	struct yonder_store_holder *second;

	populate();
	get_lease(B);
	first = store_block_next(store, NULL, YONDER_STORE_HOLDER);
	second = store_block_new(store, YONDER_STORE_HOLDER, sizeof(*second), sizeof(*second));
	*second = *first;
	store_block_keep(store, &second->block);
	mock_kill(0);
	mock_server_stop(0);
	EXPECT_EQ(-EUCLEAN, refusal());
	unlink(path);
	start_again();
}

TEST_F(shm, holders_that_come_back_or_had_closed_are_not_waited_for)
{
	populate();
	get_lease(C);
	ASSERT_EQ(0, call(C->home, CLOSE, close, OBJECT));
	memset(C->modes, 0, sizeof(C->modes));
	get_lease(A);
	get_lease(B);
	crash();

	host_open(B, ID, YONDER_WIRE_OPEN_CLEAN);
	EXPECT_EQ(0, get_lease(A));
	EXPECT_EQ(0, A->fences + B->fences);
}

static int open_region(struct host *host, __le64 owner_epoch)
{
	u64 tag = post(host->home, OPEN, open, OBJECT, 0, owner_epoch,
		       LE32(YONDER_LEASE_EXCLUSIVE));

	return mock_await(host->home, tag, 2000);
}

TEST_F(shm, a_region_is_kept_for_its_writer_for_a_term)
{
	__le64 owner_epoch;

	make_object(A->home, ID, "region", YONDER_KIND_REGION, 0);
	ASSERT_EQ(0, open_region(A, 0));
	owner_epoch = reply_of(A->home, object)->owner_epoch;
	A->frozen = true;
	crash();
	EXPECT_EQ(-EAGAIN, open_region(B, 0));
	host_connect(A, 0);
	EXPECT_EQ(0, open_region(A, owner_epoch));
	EXPECT_EQ(-EBUSY, open_region(B, 0));

	A->frozen = true;
	crash();
	mock_wait(FENCE_MS);
	EXPECT_EQ(0, open_region(B, 0));
	host_connect(A, 0);
	EXPECT_EQ(-ESTALE, open_region(A, owner_epoch));
}

TEST_F(shm, segments_whose_home_is_elsewhere_are_kept_or_freed_on_its_word)
{
	struct yonder_wire_segment wanted = SEGMENT(YONDER_WIRE_NODES);

	make_object(A->other, ID, "index", YONDER_KIND_INDEX, YONDER_LEASES_AUTO);
	add_segment(A->other, A->home, wanted, SETTLED);
	ASSERT_EQ(0, alloc(A->home, YONDER_WIRE_NODES, NODE_SIZE, 1, 0));
	add_segment(A->other, A->home, wanted, CREATED);
	crash();
	EXPECT_EQ(2 * SZ_256K, store_used_bytes(store));
	mock_wait(100);
	EXPECT_EQ(SZ_256K, store_used_bytes(store));
}

/* As a device-dax is after a power cut, or while a server on another host has it. */
TEST_F(shm, one_that_was_served_under_another_boot_is_stale)
{
	populate();
	store_set(store, store->state, boot, ~store->state->boot);
	mock_kill(0);
	mock_server_stop(0);
	EXPECT_EQ(-ESTALE, refusal());
	mock_stores[0].serve_stale = true;
	start_again();
	EXPECT_EQ('x', first_segment()[0]);
}

TEST_F(shm, a_refusal_takes_back_what_the_journal_finished)
{
	struct yonder_store_journal *journal = &store->super->journal;
	u64 object;

	populate();
	object = offset_of_first(YONDER_STORE_OBJECT);
	journal->offset = LE64(offsetof(struct yonder_store_super, state));
	journal->len = LE64(sizeof(*store->state));
	memcpy(journal->image, store->state, sizeof(*store->state));
	store->super->state.sum ^= LE64(1);
	mock_kill(0);
	mock_server_stop(0);

	flip(object + 20);
	EXPECT_EQ(-EUCLEAN, refusal());
	flip(object + 20);
	start_again();
}

TEST(an_image_is_replaced_whole_and_is_stale_after_a_crash)
{
	struct rlimit limit, small;
	u64 sum;

	path = lasting_choose(0, &file_store);
	mock_start();
	populate();
	mock_restart(0);
	first_segment()[0] = 'y';

	/* The disk fills up halfway, and the server is killed. */
	sum = file_sum(path);
	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &limit);
	small = (struct rlimit){ SZ_128K, limit.rlim_max };
	server_exit(&servers[0].server);
	setrlimit(RLIMIT_FSIZE, &small);
	require(store_save(store) == -EFBIG);
	setrlimit(RLIMIT_FSIZE, &limit);
	store_close(store);
	EXPECT_EQ(sum, file_sum(path));

	EXPECT_EQ(-ESTALE, refusal());
	mock_stores[0].serve_stale = true;
	start_again();
	EXPECT_EQ('x', first_segment()[0]);
	ASSERT_EQ(0, call(A->home, LOOKUP, name, OBJECT));
	EXPECT_NE(0, reply_of(A->home, object)->epoch);

	mock_stores[0].serve_stale = false;
	mock_server_stop(0);
	flip(SZ_256K);
	EXPECT_EQ(-EUCLEAN, refusal());
	flip(SZ_256K);
	start_again();
	mock_stop();
	lasting_remove();
}

TEST(a_start_that_fails_removes_only_what_it_made)
{
	path = lasting_choose(0, &file_store);
	mock_stores[0].size = 1ULL << 45;
	EXPECT_EQ(-ENOMEM, mock_server_start(0));
	EXPECT_NE(0, access(path, F_OK));
	file_poke(path, 0, "", 0);
	EXPECT_EQ(-ENOMEM, refusal());
	lasting_remove();
}

TEST(only_a_device_dax_is_taken_for_one)
{
	struct store_config config = { .size = LASTING_SIZE };

	ASSERT_TRUE(store_parse(&config, "dax:/dev/zero"));
	EXPECT_EQ(-ENODEV, store_open(store, &config));
	ASSERT_TRUE(store_parse(&config, "file:/dev/null"));
	EXPECT_EQ(-EINVAL, store_open(store, &config));
	ASSERT_TRUE(store_parse(&config, "shm:a/b"));
	EXPECT_EQ(-EINVAL, store_open(store, &config));

	EXPECT_FALSE(store_parse(&config, "shm"));
	EXPECT_FALSE(store_parse(&config, "file:"));
	EXPECT_FALSE(store_parse(&config, "heap:x"));
	EXPECT_FALSE(store_parse(&config, "hea"));
}

TEST_HARNESS_MAIN
