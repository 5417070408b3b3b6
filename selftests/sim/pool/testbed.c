// SPDX-License-Identifier: GPL-2.0-only
#include "testbed.h"

#include "admin/catalog.h"
#include "alloc/placement.h"
#include "object/home.h"

#define INDEX_NAME	"test"
#define STEP_NS		(10 * NSEC_PER_USEC)

static struct testbed_host hosts[TESTBED_HOSTS_MAX];
static u32 nr_hosts;
static struct yonder_format fmt;	/* of the index */

static struct testbed_host *current_host(void)
{
	return container_of(this_host(), struct testbed_host, net);
}

static void must(int error, const char *what)
{
	if (error)
		fail("cannot %s: %s", what, strerrorname_np(-error));
}

/* A fuzzer saves its input only on a signal. */
static void fails(void)
{
	fflush(stdout);
	abort();
}

static void refuses(struct qp *qp, const struct wr *wr)
{
	fail("s%u does not allow %u bytes at %#llx", qp->server, wr->len, wr->addr);
}

void testbed_start(void)
{
	tracing = getenv("YONDER_VERBOSE");
	dice_state = 0;
	liberties = (struct liberties){ .step = STEP_NS, .slow_step = STEP_NS, .packet = SZ_4K };
	observer = (struct observer){ .fails = fails, .refuses = refuses };
	fiber_adopt();
}

void testbed_stop_hosts(void)
{
	for (; nr_hosts; nr_hosts--) {
		struct testbed_host *host = &hosts[nr_hosts - 1];

		if (host->net.machine.dead)
			continue;
		fiber_move(&host->net.machine);
		if (host->index)
			sim_index_close(host->index);
		module_unload();
		fiber_move(NULL);
		host_kill(&host->net, false);
	}
	fiber_sleep(STEP_NS);
}

void testbed_stop(void)
{
	testbed_stop_hosts();
	for (u32 nr = 0; nr < NET_SERVERS_MAX; nr++)
		if (sim_server_machine(nr))
			sim_server_kill(nr, true);
	fiber_sleep(STEP_NS);
	net_destroy();
	for (u32 nr = 0; nr < NET_SERVERS_MAX; nr++)
		if (sim_store_id(nr))
			sim_store_erase(nr);
	if (event_run_next())
		fail("an event has outlived its test");
}

void testbed_stop_and_save(u32 nr)
{
	testbed_stop_hosts();
	sim_server_stop(nr, false);
	while (sim_server_machine(nr))
		fiber_sleep(STEP_NS);
	sim_store_save(nr);
	testbed_stop();
}

void testbed_start_server(u32 nr, const struct sim_server_options *options)
{
	sim_server_start(nr, options);
	fiber_sleep(4 * STEP_NS);
}

struct testbed_host *testbed_boot(u32 lanes, size_t cache_size)
{
	struct testbed_host *host = &hosts[nr_hosts];
	u32 seeds = 0;

	if (nr_hosts == TESTBED_HOSTS_MAX)
		fail("too many hosts");
	for (u32 nr = 0; nr < NET_SERVERS_MAX; nr++)
		if (sim_server_machine(nr))
			seeds |= BIT(nr);
	*host = (struct testbed_host){ .net.nr = nr_hosts++ };
	machine_init(&host->net.machine, 'h', host->net.nr);
	fiber_move(&host->net.machine);
	module_load(seeds, lanes, cache_size);
	index_host.offload = YONDER_OFFLOAD_NEVER;
	return host;
}

void testbed_create(u32 node_shift, enum yonder_lease_policy policy, const char *on)
{
	struct yonder_descriptor desc = {
		.info = { .name = INDEX_NAME, .mode = 0600, .lease_policy = policy },
		.node_size = 1 << node_shift,
	};
	char why[YONDER_WHY_SIZE] = "";

	must(sim_index_create(&desc, on, why), "create the index");
}

struct sim_index *testbed_open(void)
{
	struct testbed_host *host = current_host();
	char why[YONDER_WHY_SIZE] = "";
	struct yonder_descriptor desc;

	must(yonder_catalog_find(INDEX_NAME, YONDER_KIND_INDEX, &desc, why), "find the index");
	host->index = sim_index_open(&desc, why);
	must(PTR_ERR_OR_ZERO(host->index), "open the index");
	fmt.node_shift = ilog2(desc.node_size);
	return host->index;
}

static void allocate_all(struct yonder_object *object, struct yonder_conn *conn,
			 const struct yonder_wire_segment *segment)
{
	struct yonder_wire_alloc alloc = {
		.object = segment->object,
		.serial = segment->serial,
		.space = segment->space,
		.len = cpu_to_le32(le32_to_cpu(segment->space) == YONDER_SPACE_NODES ?
				   object->desc.node_size : YONDER_WIRE_SEGMENT_ALIGN),
	};
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_ALLOC, &alloc, yonder_io_deadline());
	struct yonder_wire_extent extent;

	alloc.count = cpu_to_le32(le32_to_cpu(segment->size) / le32_to_cpu(alloc.len));
	yonder_rpc_expect(&rpc, &extent, sizeof(extent));
	must(yonder_request(conn, &rpc), "allocate a segment");
	if (extent.len != segment->size)
		fail("the server allocates only part of a new segment");
}

u32 testbed_add_segment(u32 server, enum yonder_space space, u32 size)
{
	struct yonder_object *object = current_host()->index->object;
	struct yonder_wire_segment segment = {
		.size = cpu_to_le32(size),
		.space = cpu_to_le32(space),
	};
	struct yonder_rpc commit = YONDER_RPC(YONDER_REQ_SEGMENT_COMMIT, &segment,
					      yonder_io_deadline());
	struct yonder_members *members = yonder_members_get();
	struct yonder_conn *home = yonder_home_conn(object);
	struct yonder_peer *peer = members->peers;
	struct yonder_wire_verdict verdict;

	while (peer->id != sim_store_id(server))
		peer++;
	must(yonder_placement_begin(&object->desc, home, peer, &segment, &verdict),
	     "begin a segment");
	must(yonder_request(home, &commit), "commit a segment");
	allocate_all(object, peer->conn, &segment);
	must(yonder_placement_settle(peer->conn, &verdict), "settle a segment");
	must(yonder_object_reach(object, le32_to_cpu(segment.nr), yonder_io_deadline()),
	     "reach a segment");
	yonder_conn_put(home);
	yonder_members_put(members);
	return le32_to_cpu(segment.nr);
}

struct testbed_segment testbed_segment(u32 nr)
{
	const struct yonder_store_segment *segment;

	for (u32 server = 0; server < NET_SERVERS_MAX; server++)
		for_each_stored(segment, server, YONDER_STORE_SEGMENT)
			if (le32_to_cpu(segment->label.nr) == nr)
				return (struct testbed_segment){
					sim_store_memory(server, segment),
					(unsigned long *)segment->bitmap,
					le32_to_cpu(segment->label.size),
				};
	return (struct testbed_segment){};
}

struct yonder_node *testbed_node(u64 ptr)
{
	void *memory = testbed_segment(yonder_ptr_segment(ptr)).memory;

	return memory + yonder_ptr_offset(&fmt, ptr);
}
