// SPDX-License-Identifier: GPL-2.0-only
/* Loading the index, and hosts that run the workloads of `yonder bench ycsb` on it. */
#include <err.h>

#include "scale.h"
#include "ycsb/histogram.h"
#include "ycsb/stream.h"

#define CACHE_BYTES	(64UL * SZ_1M)
#define RECORD_SIZE	YONDER_RECORD_SIZE(8, 8)
#define LOAD_RECORDS	12000
#define SCAN_MAX	100
#define RADIX_BITS	10
#define FENCE_MS	5000

/* Twice what the records take, and room for inserts. */
#define POOL_BYTES(records)	(50 * (records) + 256 * SZ_1M)

/* One get for each so many records finds nearly every inner node. */
#define RECORDS_PER_PROBE	2500

/* For each one that is counted. Leaf caches take longer to fill. */
#define WARM_UP_SHARED	1
#define WARM_UP_LEASED	4

static struct workload common = {
	.theta = 0.99,
	.key_size = 8,
	.value_size = 8,
	.scan_least = 1,
	.scan_most = SCAN_MAX,
	.hosts = 1,
	.threads = 1,
};

static u64 *heads;		/* of all records, in order */
static struct zipf zipf;
static u64 home_id;
static u64 home_messages;

static struct {
	const struct setting *setting;
	struct outcome *outcome;
	struct thread threads[HOSTS_MAX][THREADS];
	u32 nr_running;
	struct list_head all_ended;
	u64 host_ops[HOSTS_MAX];
	struct histogram latency;
	u64 ops, count_from, count_to;
	bool counting;
} run;

/* Heads are spread evenly, so sorting by their top bits leaves few out of place. */
static void sort_heads(u64 nr)
{
	u64 *other = must_alloc(nr, sizeof(*heads));

	for (u32 shift = 64 - 3 * RADIX_BITS; shift < 64; shift += RADIX_BITS) {
		u64 next[1 + BIT(RADIX_BITS)] = {};

		for (u64 i = 0; i < nr; i++)
			next[1 + (heads[i] >> shift) % BIT(RADIX_BITS)]++;
		for (u32 digit = 1; digit < BIT(RADIX_BITS); digit++)
			next[digit] += next[digit - 1];
		for (u64 i = 0; i < nr; i++)
			other[next[(heads[i] >> shift) % BIT(RADIX_BITS)]++] = heads[i];
		swap(heads, other);
	}
	free(other);
	for (u64 i = 1; i < nr; i++)
		for (u64 j = i; j && heads[j - 1] > heads[j]; j--)
			swap(heads[j - 1], heads[j]);
}

void records_make(u64 nr)
{
	struct ycsb_request request;
	struct stream stream;

	common.mix = MIX_C;
	common.records = nr;
	common.ranks = nr;
	zipf_init(&zipf, nr, common.theta);

	heads = must_alloc(nr, sizeof(*heads));
	stream_init(&stream, &common, &zipf, 0);
	for (u64 i = 0; stream_next_load(&stream, &request); i++)
		heads[i] = request.head;
	sort_heads(nr);
}

static struct yonder_batch *batch_for(struct testbed_host *host, u32 slots,
				      struct yonder_req largest)
{
	struct yonder_tree *tree = host->index->tree;
	size_t heap = slots * yonder_req_room(tree, &largest);
	struct yonder_batch *batch = yonder_batch_create(tree, slots, heap);

	if (!batch)
		errx(3, "no memory for a batch");
	return batch;
}

static struct yonder_req *add_request(struct yonder_batch *batch,
				      const struct ycsb_request *request)
{
	struct yonder_req shape = { YONDER_OP_PUT, .key_len = 8, .value_len = 8 }, *req;

	if (request->kind == REQUEST_READ) {
		shape.opcode = YONDER_OP_GET;
	} else if (request->kind == REQUEST_SCAN) {
		shape.opcode = YONDER_OP_SCAN;
		shape.limit = request->scan_length;
		shape.value_len = SCAN_MAX * RECORD_SIZE;
	}
	req = yonder_batch_add(batch, &shape);
	workload_make_key(&common, request->head, req->key);
	if (shape.opcode == YONDER_OP_PUT)
		workload_make_value(&common, request->head, request->version, req->value);
	return req;
}

/* A scan starts at a key that is there. */
static void check_answer(const struct yonder_req *req)
{
	const u8 *value = req->value + (req->opcode == YONDER_OP_SCAN ? RECORD_SIZE - 8 : 0);

	if (req->status)
		errx(1, "an operation failed: %s", strerror(-req->status));
	if (!workload_check_value(&common, get_unaligned_be64(req->key), value))
		errx(1, "an operation gave a value that was never stored");
}

/* Returns how many records it stored, from record @first on. */
static u64 load_some(struct yonder_batch *batch, u64 first)
{
	u32 nr = min_t(u64, common.records - first, LOAD_RECORDS);
	struct yonder_req shape = { YONDER_OP_LOAD, .value_len = nr * RECORD_SIZE }, *req;

	yonder_batch_reset(batch);
	req = yonder_batch_add(batch, &shape);
	for (u32 i = 0; i < nr; i++) {
		struct yonder_record *record = (void *)req->value + i * RECORD_SIZE;

		*record = (struct yonder_record){ 8, 8 };
		workload_make_key(&common, heads[first + i], record + 1);
		workload_make_value(&common, heads[first + i], 0, record + 2);
	}
	yonder_batch_run(batch);
	if (req->status)
		errx(1, "a load failed: %s", strerror(-req->status));
	if (req->count)
		return req->count;

	yonder_batch_reset(batch);
	req = add_request(batch, &(struct ycsb_request){ REQUEST_INSERT, .head = heads[first] });
	yonder_batch_run(batch);
	check_answer(req);
	return 1;
}

/* Once the host has returned the space that it had in stock. */
static u64 allocated_bytes(void)
{
	struct testbed_segment segment;
	u64 nodes = 0;

	for (u32 nr = 0; (segment = testbed_segment(nr)).memory; nr++)
		nodes += bitmap_weight(segment.allocated, segment.size >> NODE_SHIFT);
	return nodes << NODE_SHIFT;
}

u64 index_load(u32 servers, bool served)
{
	struct yonder_req largest = { YONDER_OP_LOAD, .value_len = LOAD_RECORDS * RECORD_SIZE };
	struct sim_server_options options = {
		.size = ALIGN(POOL_BYTES(common.records) / servers, SZ_1M),
		.fence_ms = FENCE_MS,
		.threads = served,
		.lock_groups = LOCK_GROUPS,
		.served_locks = served,
	};
	struct testbed_host *host;
	struct yonder_batch *batch;

	sim_store_span = 2 * options.size;
	testbed_start();
	/* A thread that the control plane wakes then runs after about WAKE_NS. */
	liberties.step = 2 * WAKE_NS;
	liberties.slow_step = liberties.step;
	for (u32 nr = 0; nr < servers; nr++)
		testbed_start_server(nr, &options);
	host = testbed_boot(LANES, CACHE_BYTES);
	testbed_create(NODE_SHIFT, YONDER_LEASES_MANUAL, "");
	home_id = le64_to_cpu(testbed_open()->object->desc.home.id);

	batch = batch_for(host, 1, largest);
	for (u64 done = 0; done < common.records; sim_progress())
		done += load_some(batch, done);
	yonder_batch_destroy(batch);
	testbed_stop_hosts();
	free(heads);
	return allocated_bytes();
}

/* Counting */

/* Requests and acks, but not heartbeats. */
static void count_message(struct qp *qp, const struct wr *wr, bool ended)
{
	const struct yonder_wire_header *header = wr->buf;

	if (!qp->is_lane && sim_store_id(qp->server) == home_id && header->type != YONDER_WIRE_BEAT)
		home_messages++;
}

static void nic_clear(struct nic *nic)
{
	nic->verbs.count = 0;
	nic->atomics.count = 0;
	nic->bytes_in.count = 0;
	nic->bytes_out.count = 0;
}

static void start_counting(void)
{
	for (u32 i = 0; i < run.setting->servers; i++) {
		nic_clear(&server_nics[i].nic);
		for (u32 word = 0; word < LOCK_WORDS; word++)
			server_nics[i].word_atomics[word].count = 0;
		for (u32 nr = 0; nr < SERVER_THREADS; nr++)
			server_nics[i].threads[nr].ns.count = 0;
	}
	for (u32 i = 0; i < run.setting->hosts; i++)
		nic_clear(&host_nics[i].nic);
	run.outcome->home_messages_before = home_messages;
	run.outcome->ns = now;
	run.counting = true;
}

static void raise_to(u64 *most, u64 count)
{
	*most = max(*most, count);
}

static void stop_counting(void)
{
	struct outcome *outcome = run.outcome;

	for (u32 i = 0; i < run.setting->servers; i++) {
		const struct server_nic *server = &server_nics[i];

		raise_to(&outcome->server_verbs, server->nic.verbs.count);
		raise_to(&outcome->server_atomics, server->nic.atomics.count);
		raise_to(&outcome->server_bytes, server->nic.bytes_in.count);
		raise_to(&outcome->server_bytes, server->nic.bytes_out.count);
		for (u32 word = 0; word < LOCK_WORDS; word++)
			raise_to(&outcome->word_atomics, server->word_atomics[word].count);
		for (u32 nr = 0; nr < SERVER_THREADS; nr++)
			raise_to(&outcome->server_thread_ns, server->threads[nr].ns.count);
	}
	outcome->least_host_ops = U64_MAX;
	for (u32 i = 0; i < run.setting->hosts; i++) {
		const struct nic *nic = &host_nics[i].nic;

		raise_to(&outcome->host_verbs, nic->verbs.count);
		raise_to(&outcome->host_bytes, nic->bytes_in.count);
		raise_to(&outcome->host_bytes, nic->bytes_out.count);
		outcome->least_host_ops = min(outcome->least_host_ops, run.host_ops[i]);
	}
	outcome->home_messages = home_messages - outcome->home_messages_before;
	outcome->ns = now - outcome->ns;
	outcome->p99_ns = histogram_quantile(&run.latency, 0.99);
	run.counting = false;
}

static void count_costs(const u64 *counters)
{
	for (u32 i = 0; i < YONDER_STAT_NR; i++)
		run.outcome->counters[i] += counters[i];
}

static void count_batch(const struct testbed_host *host, const u64 *counters, u64 ns)
{
	u32 nr = run.setting->batch;

	sim_progress();
	run.ops += nr;
	if (!run.counting) {
		if (run.ops >= run.count_from && !run.outcome->ops)
			start_counting();
		return;
	}
	count_costs(counters);
	run.outcome->ops += nr;
	run.host_ops[host->net.nr] += nr;
	histogram_add(&run.latency, ns, nr);
	if (run.ops >= run.count_to)
		stop_counting();
}

/* Running */

static struct workload workload_of(const struct testbed_host *host, char letter)
{
	struct workload workload = common;

	workload.mix = letter == 'u' ? MIX_A : letter == 'i' ? MIX_INSERT : letter - 'a';
	workload.uniform = letter == 'u';
	workload.read_ratio = mix_read_ratio(workload.mix);
	workload.host = host->net.nr;
	workload.hosts = run.setting->hosts;
	workload.threads = run.setting->threads;
	workload.partitioned = run.setting->mode != MODE_SHARED;
	return workload;
}

static void run_batch(struct yonder_batch *batch, struct stream *stream, u32 nr)
{
	struct yonder_req *reqs[YONDER_BATCH_SLOTS_MAX];
	struct ycsb_request request;

	fiber_sleep((u64)nr * OP_NS);
	yonder_batch_reset(batch);
	memset(yonder_batch_counters(batch), 0, YONDER_STAT_NR * sizeof(u64));
	for (u32 i = 0; i < nr; i++) {
		stream_draw(stream, &request, 1);
		reqs[i] = add_request(batch, &request);
	}
	yonder_batch_run(batch);
	for (u32 i = 0; i < nr; i++)
		check_answer(reqs[i]);
}

static void take_range(struct testbed_host *host, const struct workload *workload)
{
	__be64 from = cpu_to_be64(workload_boundary(workload, host->net.nr));
	__be64 to = cpu_to_be64(workload_boundary(workload, host->net.nr + 1));
	struct yonder_fences range = {
		{ (u8 *)&from, host->net.nr ? 8 : 0 },
		{ (u8 *)&to, host->net.nr + 1 < workload->hosts ? 8 : 0 }
	};
	char why[YONDER_WHY_SIZE] = "";

	if (yonder_lease_set(host->index->object, &range, YONDER_LEASE_EXCLUSIVE, why))
		errx(3, "the home refuses a lease: %s", why);
}

/* Take the host's lease, and fill its cache with inner nodes. */
static void prepare_main(struct thread *thread)
{
	struct yonder_req get = { YONDER_OP_GET, .key_len = 8, .value_len = 8 };
	struct testbed_host *host = thread->host;
	struct workload workload = workload_of(host, 'c');
	struct yonder_batch *batch = batch_for(host, 64, get);
	u64 records = common.records / (workload.partitioned ? workload.hosts : 1);
	struct stream stream;

	if (workload.partitioned)
		take_range(host, &workload);
	workload.uniform = true;
	workload.seed = 1;
	stream_init(&stream, &workload, &zipf, 0);
	index_host.features &= ~YONDER_USE_LEAF_CACHE;
	for (u64 done = 0; done < records / RECORDS_PER_PROBE; done += 64)
		run_batch(batch, &stream, 64);
	index_host.features = YONDER_USE_ALL;
	if (run.setting->mode == MODE_UNLOGGED)
		index_host.features &= ~YONDER_USE_WRITE_LOG;
	index_host.offload = YONDER_OFFLOAD_AUTO;
	yonder_batch_destroy(batch);
}

static void client_main(struct thread *thread)
{
	struct yonder_req scan = {
		.opcode = YONDER_OP_SCAN,
		.key_len = 8,
		.value_len = SCAN_MAX * RECORD_SIZE,
		.limit = SCAN_MAX,
	};
	struct workload workload = workload_of(thread->host, run.setting->workload);
	struct yonder_batch *batch = batch_for(thread->host, run.setting->batch, scan);
	struct stream stream;

	stream_init(&stream, &workload, &zipf, thread->nr);
	while (run.ops < run.count_to) {
		u64 start = now;

		run_batch(batch, &stream, run.setting->batch);
		count_batch(thread->host, yonder_batch_counters(batch), now - start);
	}
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
typeof(yonder_apply_surveyed) __wrap_yonder_apply_surveyed, __real_yonder_apply_surveyed;

/* While it applies writes, each applier of a log is one more thread of its host. */
void __wrap_yonder_apply_surveyed(struct yonder_batch *batch, struct yonder_write *writes, u32 nr,
				  u32 flags)
{
	struct thread worker = { container_of(this_host(), struct testbed_host, net) };

	running->arg = run.setting ? &worker : NULL;
	fiber_sleep((u64)nr * OP_NS);
	__real_yonder_apply_surveyed(batch, writes, nr, flags);
	running->arg = NULL;
	if (run.counting)
		count_costs(yonder_batch_counters(batch));
	sim_progress();
}

/* NOLINTEND(bugprone-reserved-identifier) */

static void thread_main(void *arg)
{
	struct thread *thread = arg;

	running->arg = thread;
	running->cpu = thread->nr % SHIM_CPUS;
	thread->main(thread);
	if (!--run.nr_running)
		fibers_wake(&run.all_ended);
}

/* Run @main in @count threads of each host, and wait for them. */
static void run_threads(struct testbed_host **hosts, u32 count, void (*main)(struct thread *thread))
{
	for (u32 i = 0; i < run.setting->hosts; i++) {
		for (u32 nr = 0; nr < count; nr++, run.nr_running++) {
			run.threads[i][nr] = (struct thread){ hosts[i], nr, .main = main };
			fiber_start(&hosts[i]->net.machine, thread_main, &run.threads[i][nr],
				    "client");
		}
	}
	while (run.nr_running)
		fiber_wait(&run.all_ended, NEVER);
}

void index_run(const struct setting *setting, struct outcome *outcome)
{
	bool caches = setting->mode != MODE_SHARED && !strchr("iu", setting->workload);
	struct testbed_host *hosts[HOSTS_MAX] = {};
	u64 ops = setting->ops;

	memset(outcome, 0, sizeof(*outcome));
	run.setting = setting;
	run.outcome = outcome;
	run.count_from = ops * (caches ? WARM_UP_LEASED : WARM_UP_SHARED);
	run.count_to = run.count_from + ops;
	INIT_LIST_HEAD(&run.all_ended);

	for (u32 i = 0; i < setting->hosts; i++) {
		hosts[i] = testbed_boot(LANES, CACHE_BYTES);
		testbed_open();
	}
	fiber_move(NULL);
	liberties.instant = true;
	observer.steps = count_message;
	run_threads(hosts, 1, prepare_main);
	run_threads(hosts, setting->threads, client_main);
}
