// SPDX-License-Identifier: GPL-2.0-only

#include "base/deadline.h"
#include "index.h"

/* Room for the longest value, and not for many. */
#define SERVER_SIZE	(3 * SZ_1M)
#define LOCK_GROUPS	8
#define TIMEOUT_SECONDS	2

struct subject subject;

static struct sim_server_options options = { SERVER_SIZE, 5000, 1, LOCK_GROUPS };
static u32 lease_mode;
static u64 leased_on;		/* the id of the link over which that was taken */
static bool broke;		/* a connection has ended since the last batch began */

void index_key(u8 key[KEY_SIZE], u32 nr)
{
	memset(key, 'k', KEY_SIZE);
	key[0] = 'a' + nr / 128;
	key[KEY_SIZE - 2] = nr % 128;
}

u32 index_key_at(const struct yonder_node *node)
{
	struct yonder_key low = yonder_node_fences(node).low;

	return (low.len ? (u8)(low.data[0] - 'a') * 128 : 0) +
	       (low.len >= KEY_SIZE - 1 ? low.data[KEY_SIZE - 2] : 0);
}

void index_records(struct yonder_req *req, u32 nr, struct input *in)
{
	u32 key_len = take_edgy(in) % (yonder_tree_key_max(subject.tree) - KEY_SIZE + 1);
	u32 value_len = take_edgy(in) % SZ_4K, choice = take(in, 1), len = 0, size;

	key_len = KEY_SIZE + max(key_len, 2U);
	size = YONDER_RECORD_SIZE(key_len, value_len);
	for (u32 i = 0; len + size <= req->value_len && i <= U16_MAX; i++, len += size) {
		struct yonder_record *record = memset(req->value + len, 'v', size);
		u8 *key = (u8 *)(record + 1), *count = key + (choice & 1 ? KEY_SIZE : key_len - 2);

		*record = (struct yonder_record){ key_len, value_len };
		index_key(key, nr + (choice & 2 ? i / 16 : 0));
		count[0] = i >> 8;
		count[1] = i;
	}
	req->value_len = len;
	if (len && choice >= 224) {
		u32 at = take_below(in, len);

		req->value[at] = take(in, 1);
		req->value_len -= choice / 4 % 4;
	}
}

struct yonder_batch *index_batch(const struct yonder_req *shapes, u32 nr)
{
	struct yonder_batch *batch;
	size_t heap = 0;

	for (u32 i = 0; i < nr; i++)
		heap += yonder_req_room(subject.tree, &shapes[i]);
	batch = yonder_batch_create(subject.tree, nr, heap);
	expect(batch);
	return batch;
}

static void check_records(const struct yonder_req *req)
{
	u32 at = 0, count = 0;

	for (; at < req->result_len; count++) {
		const struct yonder_record *record = (const void *)(req->value + at);

		expect(record->key_len && record->key_len <= yonder_tree_key_max(subject.tree));
		expect(record->value_len <= YONDER_VALUE_MAX);
		at += YONDER_RECORD_SIZE(record->key_len, record->value_len);
	}
	expect(at == req->result_len && count == req->count);
}

static void count_log_line(void)
{
	subject.log_lines++;
}

/* Wait until the host is connected, and give it its lease if that has gone. */
static void settle(void)
{
	char why[YONDER_WHY_SIZE];
	struct yonder_link *home;
	u64 id;

	expect(!yonder_object_enter(subject.object, yonder_deadline_ms(60000), &home));
	id = home->id;
	yonder_object_leave(subject.object);
	if (id != leased_on && lease_mode != YONDER_LEASE_NONE)
		expect(!yonder_lease_set(subject.object, &ALL_KEYS, lease_mode, why));
	leased_on = id;
	broke = false;
}

static void note_break(struct qp *qp)
{
	broke = true;
}

void index_run(struct yonder_batch *batch)
{
	u32 log_lines = subject.log_lines;
	u64 deadline;

	settle();
	deadline = yonder_io_deadline();
	observer.logs = count_log_line;
	expect(!yonder_batch_run(batch));
	observer.logs = NULL;
	sim_progress();
	/* There is nobody to wait for, so running out of time is going round in circles. */
	expect(ktime_get_boottime_ns() < deadline);
	if (broke)
		settle();
	expect(sim_server_held_lock(0) < 0);

	for (u32 i = 0; i < batch->nr; i++) {
		const struct yonder_req *req = &batch->ops[i].req;

		expect(req->status <= 0);
		expect(req->status != -EUCLEAN || subject.log_lines > log_lines);
		if (req->status)
			continue;
		expect(req->result_len <= req->value_len);
		expect(!yonder_req_scans(req) || !req->limit || req->count <= req->limit);
		if (req->opcode == YONDER_OP_SCAN)
			check_records(req);
	}
}

void index_close(void)
{
	testbed_stop();
}

static void fill(u32 records)
{
	struct yonder_req shape = { .opcode = YONDER_OP_PUT, .key_len = KEY_SIZE }, *req;

	for (u32 i = 0; i < records; i++) {
		struct yonder_batch *batch;

		shape.value_len = i % 7 ? i % YONDER_VALUE_SHORT : 100;
		batch = index_batch(&shape, 1);
		req = yonder_batch_add(batch, &shape);
		index_key(req->key, i * 2);
		memset(req->value, 'v', req->value_len);
		index_run(batch);
		expect(!req->status);
		yonder_batch_destroy(batch);
	}
}

static void start(void)
{
	testbed_start_server(0, &options);
	testbed_boot(1, SZ_128K);
	module_set_timeout(TIMEOUT_SECONDS);
	observer.breaks = note_break;
	lease_mode = YONDER_LEASE_NONE;
}

static void attach(void)
{
	struct sim_index *index = testbed_open();

	subject = (struct subject){ index->object, index->tree, testbed_segment(NODES).memory };
}

static void save_filled(u32 node_shift, u32 records)
{
	testbed_start();
	start();
	testbed_create(node_shift, YONDER_LEASES_MANUAL, sim_server_address(0));
	attach();
	fill(records);
	testbed_stop_and_save(0);
}

/* All but the server's store is made anew, so no input depends on those before it. */
void index_open(u32 node_shift, u32 records, bool served_locks)
{
	static bool saved;

	options.served_locks = false;
	if (!saved)
		save_filled(node_shift, records);
	saved = true;

	options.served_locks = served_locks;
	testbed_start();
	sim_store_restore(0);
	start();
	attach();
}

u32 index_nodes(void)
{
	size_t node_size = subject.tree->fmt.node_size;
	u32 nr = testbed_segment(NODES).size / node_size;

	while (nr > 1 && !memchr_inv(subject.nodes + (nr - 1) * node_size, 0, sizeof(u64)))
		nr--;
	return nr;
}

void index_vary(u32 choice)
{
	char why[YONDER_WHY_SIZE];

	index_host.features = YONDER_USE_ALL & ~(choice % 16);
	index_host.offload = choice & 16 ? YONDER_OFFLOAD_ALWAYS : YONDER_OFFLOAD_NEVER;
	if (options.served_locks != index_choice_is_served(choice)) {
		options.served_locks = !options.served_locks;
		sim_server_kill(0, false);
		testbed_start_server(0, &options);
	}
	expect(!yonder_lease_set(subject.object, &ALL_KEYS, YONDER_LEASE_NONE, why));
	lease_mode = YONDER_LEASE_SHARED + choice / 32 % 3;
	leased_on = 0;
}
