// SPDX-License-Identifier: GPL-2.0-only
/* Loading the index, and hosts that run the workloads of `yonder bench ycsb` on it. */
#include <err.h>
#include <linux/bits.h>
#include <linux/err.h>
#include <linux/minmax.h>
#include <stdlib.h>

#include "base/compat.h"
#include "scale.h"
#include "ycsb/histogram.h"
#include "ycsb/stream.h"

#define CACHE_BYTES	(64UL * SZ_1M)
#define RECORD_SIZE	YONDER_RECORD_SIZE(8, 8)
#define LOAD_RECORDS	12000
#define SCAN_MAX	100
#define RADIX_BITS	10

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
static struct yonder_index_super super;

static struct {
	const struct setting *setting;
	struct outcome *outcome;
	struct host *hosts[HOSTS_MAX];
	u64 host_ops[HOSTS_MAX];
	struct histogram latency;
	u64 ops, count_from, count_to;
	bool counting;
} run;

/* Heads are spread evenly, so sorting by their top bits leaves few out of place. */
static void sort_heads(u64 nr)
{
	u64 *other = zalloc(nr * sizeof(*heads));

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

static void make_records(u64 nr)
{
	struct request request;
	struct stream stream;

	common.letter = 'c';
	common.records = nr;
	common.ranks = nr;
	zipf_init(&zipf, nr, common.theta);

	heads = zalloc(nr * sizeof(*heads));
	stream_init(&stream, &common, &zipf, 0);
	for (u64 i = 0; stream_next_load(&stream, &request); i++)
		heads[i] = request.head;
	sort_heads(nr);
}

static void open_index(struct host *host)
{
	host->tree = yonder_tree_create(&host->index, &host->object, (void *)&host->object,
					OBJECT_ID, &super);
	if (IS_ERR(host->tree))
		errx(3, "cannot open the index");
}

static struct yonder_batch *batch_for(struct host *host, u32 slots, struct yonder_req largest)
{
	size_t heap = slots * yonder_req_room(host->tree, &largest);
	struct yonder_batch *batch = yonder_batch_create(host->tree, slots, heap);

	if (!batch)
		errx(3, "no memory for a batch");
	return batch;
}

static struct yonder_req *add_request(struct yonder_batch *batch, const struct request *request)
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
	req = add_request(batch, &(struct request){ REQUEST_INSERT, .head = heads[first] });
	yonder_batch_run(batch);
	check_answer(req);
	return 1;
}

static void load_main(struct thread *thread)
{
	struct yonder_req largest = { YONDER_OP_LOAD, .value_len = LOAD_RECORDS * RECORD_SIZE };
	struct host *host = thread->host;
	struct yonder_batch *batch;

	if (yonder_tree_format(&host->object, (void *)&host->object, OBJECT_ID, NODE_SHIFT, &super))
		errx(3, "cannot format the index");
	open_index(host);
	batch = batch_for(host, 1, largest);
	for (u64 done = 0; done < common.records;)
		done += load_some(batch, done);
}

void index_load(u64 records)
{
	make_records(records);
	home_start(YONDER_LEASES_OFF);
	thread_start(host_connect(HOSTS_MAX, CACHE_BYTES), 0, load_main);
	clock_run();
	free(heads);
}

/* Counting */

static void nic_clear(struct nic *nic)
{
	nic->verbs.count = 0;
	nic->atomics.count = 0;
	nic->bytes_in.count = 0;
	nic->bytes_out.count = 0;
}

static void start_counting(void)
{
	for (u32 i = 0; i < nr_servers; i++) {
		nic_clear(&servers[i].nic);
		for (u32 word = 0; word < LOCK_WORDS; word++)
			servers[i].word_atomics[word].count = 0;
	}
	for (u32 i = 0; i < run.setting->hosts; i++)
		nic_clear(&run.hosts[i]->nic);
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

	for (const struct server *server = servers; server < servers + nr_servers; server++) {
		raise_to(&outcome->server_verbs, server->nic.verbs.count);
		raise_to(&outcome->server_atomics, server->nic.atomics.count);
		raise_to(&outcome->server_bytes, server->nic.bytes_in.count);
		raise_to(&outcome->server_bytes, server->nic.bytes_out.count);
		for (u32 word = 0; word < LOCK_WORDS; word++)
			raise_to(&outcome->word_atomics, server->word_atomics[word].count);
	}
	outcome->least_host_ops = U64_MAX;
	for (u32 i = 0; i < run.setting->hosts; i++) {
		const struct nic *nic = &run.hosts[i]->nic;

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

static void count_batch(const struct host *host, const u64 *counters, u64 ns)
{
	u32 nr = run.setting->batch;

	run.ops += nr;
	if (!run.counting) {
		if (run.ops >= run.count_from && !run.outcome->ops)
			start_counting();
		return;
	}
	for (u32 i = 0; i < YONDER_STAT_NR; i++)
		run.outcome->counters[i] += counters[i];
	run.outcome->ops += nr;
	run.host_ops[host->nr] += nr;
	histogram_add(&run.latency, ns, nr);
	if (run.ops >= run.count_to)
		stop_counting();
}

/* Running */

static struct workload workload_of(const struct host *host, char letter)
{
	struct workload workload = common;

	workload.letter = letter == 'u' ? 'a' : letter == 'i' ? 'd' : letter;
	workload.uniform = letter == 'u';
	workload.read_ratio = letter == 'i' ? 0 : workload_read_ratio(workload.letter);
	workload.host = host->nr;
	workload.hosts = run.setting->hosts;
	workload.threads = THREADS;
	workload.partitioned = run.setting->leased;
	return workload;
}

static void run_batch(struct yonder_batch *batch, struct stream *stream, u32 nr)
{
	struct yonder_req *reqs[YONDER_BATCH_SLOTS_MAX];
	struct request request;

	thread_sleep_until(now + (u64)nr * OP_NS);
	yonder_batch_reset(batch);
	memset(yonder_batch_counters(batch), 0, YONDER_STAT_NR * sizeof(u64));
	for (u32 i = 0; i < nr; i++) {
		stream_next(stream, &request);
		reqs[i] = add_request(batch, &request);
	}
	yonder_batch_run(batch);
	for (u32 i = 0; i < nr; i++)
		check_answer(reqs[i]);
}

static void take_range(struct host *host, const struct workload *workload)
{
	__be64 from = cpu_to_be64(workload_boundary(workload, host->nr));
	__be64 to = cpu_to_be64(workload_boundary(workload, host->nr + 1));

	host_take_lease(host, &(struct lease_range){
		(u8 *)&from, (u8 *)&to, host->nr ? 8 : 0, host->nr + 1 < workload->hosts ? 8 : 0
	});
}

/* Take the host's lease, and fill its cache with inner nodes. */
static void prepare_main(struct thread *thread)
{
	struct yonder_req get = { YONDER_OP_GET, .key_len = 8, .value_len = 8 };
	struct host *host = thread->host;
	struct workload workload = workload_of(host, 'c');
	struct yonder_batch *batch = batch_for(host, 64, get);
	u64 records = common.records / (workload.partitioned ? workload.hosts : 1);
	struct stream stream;

	if (workload.partitioned)
		take_range(host, &workload);
	workload.uniform = true;
	workload.seed = 1;
	stream_init(&stream, &workload, &zipf, 0);
	host->index.features &= ~YONDER_USE_LEAF_CACHE;
	for (u64 done = 0; done < records / RECORDS_PER_PROBE; done += 64)
		run_batch(batch, &stream, 64);
	host->index.features = YONDER_USE_ALL;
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

	stream_init(&stream, &workload, &zipf, thread->cpu);
	while (run.ops < run.count_to) {
		u64 start = now;

		run_batch(batch, &stream, run.setting->batch);
		count_batch(thread->host, yonder_batch_counters(batch), now - start);
	}
}

void index_run(const struct setting *setting, struct outcome *outcome)
{
	bool caches = setting->leased && setting->workload != 'i' && setting->workload != 'u';
	u64 ops = setting->ops;

	memset(outcome, 0, sizeof(*outcome));
	run.setting = setting;
	run.outcome = outcome;
	run.count_from = ops * (caches ? WARM_UP_LEASED : WARM_UP_SHARED);
	run.count_to = run.count_from + ops;

	pool_fold(setting->servers);
	home_start(setting->leased ? YONDER_LEASES_MANUAL : YONDER_LEASES_OFF);
	for (u32 i = 0; i < setting->hosts; i++) {
		run.hosts[i] = host_connect(i, CACHE_BYTES);
		open_index(run.hosts[i]);
		thread_start(run.hosts[i], 0, prepare_main);
	}
	clock_run();

	for (u32 i = 0; i < setting->hosts * THREADS; i++)
		thread_start(run.hosts[i / THREADS], i % THREADS, client_main);
	clock_run();
	if (run.counting || !outcome->ops)
		errx(1, "the hosts have stopped, and wait for each other");
}
