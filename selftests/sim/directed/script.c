// SPDX-License-Identifier: GPL-2.0-only

#include "admin/drain.h"
#include "index/engine/op.h"
#include "object/lease.h"
#include "script.h"

const struct sim_server_options options = {
	.size = 8 * SZ_1M,
	.fence_ms = FENCE_MS,
	.threads = 1,
	.lock_groups = 8,
};

struct testbed_host *a, *b;
struct fiber *script;
u32 not_home;
char why[YONDER_WHY_SIZE];

void start(void)
{
	testbed_start();
	script = running;
	for (u32 nr = 0; nr < SERVERS; nr++)
		testbed_start_server(nr, &options);
	a = testbed_boot(1, SZ_64K);
	fiber_sleep(TERM);
	b = testbed_boot(1, SZ_64K);
	fiber_sleep(TERM);
}

void be(struct testbed_host *host)
{
	fiber_move(&host->net.machine);
}

int create(const char *name, const char *on)
{
	struct yonder_descriptor desc = { .node_size = SZ_4K };

	strscpy(desc.info.name, name, sizeof(desc.info.name));
	return sim_index_create(&desc, on, why);
}

u32 home_of(const struct yonder_descriptor *desc)
{
	return le64_to_cpu(desc->home.id) == sim_store_id(1);
}

void share_index(const char *on)
{
	be(b);
	require(!create("test", on));
	testbed_open();
	be(a);
	not_home = !home_of(&testbed_open()->object->desc);
}

int operate(struct testbed_host *host, u8 opcode, u8 value, u32 len)
{
	struct yonder_req shape = { .opcode = opcode, .key_len = 1, .value_len = len }, *req;
	struct yonder_batch *batch;
	int result;

	be(host);
	batch = yonder_batch_create(host->index->tree, 1, SZ_16K);
	req = yonder_batch_add(batch, &shape);
	req->key[0] = 'k';
	memset(req->value, value, len);
	require(!yonder_batch_run(batch));
	result = req->status ?: req->value[0];
	yonder_batch_destroy(batch);
	return result;
}

void put(struct testbed_host *host, u8 value)
{
	require(operate(host, YONDER_OP_PUT, value, 1) == value);
}

int get(struct testbed_host *host)
{
	return operate(host, YONDER_OP_GET, 0, 1);
}

void lease_all(struct testbed_host *host, u32 mode)
{
	be(host);
	require(!yonder_lease_set(host->index->object, &ALL_KEYS, mode, why));
}

int enter(struct testbed_host *host)
{
	struct yonder_link *home;
	int err;

	be(host);
	err = yonder_object_enter(host->index->object, yonder_io_deadline(), &home);
	if (!err)
		yonder_object_leave(host->index->object);
	return err;
}

int drain(u32 nr)
{
	struct yonder_server *server = yonder_server_find(sim_server_address(nr), why);
	struct yonder_drain_ctx *ctx = yonder_drain_begin(server, 0, why);
	int result;

	require(!IS_ERR(ctx));
	do
		result = yonder_drain_step(ctx, why);
	while (result > 0);
	yonder_drain_end(ctx);
	yonder_server_put(server);
	return result;
}

void cut_off(struct testbed_host *host, u32 server, u64 ns)
{
	path_block(&host->net, server, TO_SERVER, now + ns);
	path_block(&host->net, server, TO_HOST, now + ns);
}

void break_connection(struct testbed_host *host, u32 server)
{
	struct qp *qp;

	for_each_qp(qp)
		if (qp->host == &host->net && qp->server == server && qp->local)
			verbs_break(qp->local);
}

void lose_store(u32 nr, bool silently)
{
	sim_server_kill(nr, silently);
	sim_store_erase(nr);
}

bool is_reply(const void *message, u32 op)
{
	const struct yonder_wire_header *header = message;

	return header->type == YONDER_WIRE_REPLY && header->op == op;
}
