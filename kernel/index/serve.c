// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mm.h>
#include <linux/slab.h>
#include <yonder/call.h>

#include "index/node.h"
#include "index/serve.h"

struct yonder_servant {
	const struct yonder_serve_ops *ops;
	void *arg;
	u64 object;
	struct yonder_format fmt;
	u8 leaf[YONDER_NODE_MAX] __aligned(8);
	struct yonder_items items;
};

/* An ask, checked, and the room for its answer. */
struct job {
	const struct yonder_ask *ask;
	struct yonder_layout layout;
	struct yonder_key key;
	struct yonder_key aux;
	const u8 *value;
	u8 *out;
	u32 room;
	u32 len;
	u32 count;
};

struct yonder_servant *yonder_servant_create(const struct yonder_serve_ops *ops, void *arg)
{
	struct yonder_servant *servant = kvzalloc(sizeof(*servant), GFP_KERNEL);

	if (servant) {
		servant->ops = ops;
		servant->arg = arg;
	}
	return servant;
}

void yonder_servant_destroy(struct yonder_servant *servant)
{
	kvfree(servant);
}

static struct yonder_spot job_spot(const struct yonder_servant *servant, const struct job *job,
				   u32 offset, u32 len)
{
	return (struct yonder_spot){
		.object = servant->object,
		.segment = yonder_ptr_segment(job->layout.ptr),
		.offset = yonder_ptr_offset(&servant->fmt, job->layout.ptr) + offset,
		.len = len,
	};
}

static bool job_read(struct yonder_servant *servant, const struct job *job, u32 offset, u32 len)
{
	struct yonder_spot spot = job_spot(servant, job, offset, len);

	return servant->ops->read(servant->arg, &spot, servant->leaf + offset);
}

static struct yonder_bucket *job_bucket(struct yonder_servant *servant, const struct job *job)
{
	const struct yonder_layout *layout = &job->layout;
	u32 nr = job->ask->bucket;
	struct yonder_bucket *bucket = yonder_leaf_bucket(layout, servant->leaf, nr);
	bool read = job->ask->kind == YONDER_ASK_DELETE ?
		    job_read(servant, job, 0, servant->fmt.node_size) :
		    job_read(servant, job, yonder_layout_offset(layout, nr), layout->bucket_size);

	return read && yonder_bucket_valid(&servant->fmt, layout, nr, bucket) ? bucket : NULL;
}

static bool answer_bytes(struct job *job, const void *bytes, u32 len)
{
	if (len > job->room - job->len)
		return false;
	memcpy(job->out + job->len, bytes, len);
	job->len += len;
	return true;
}

static struct yonder_bucket *answer_bucket(struct job *job)
{
	static const struct yonder_bucket empty;
	u8 *bucket = job->out + job->len;

	return answer_bytes(job, &empty, sizeof(empty)) ? (struct yonder_bucket *)bucket : NULL;
}

static bool answer_rec(struct job *job, struct yonder_bucket *bucket, const struct yonder_rec *rec)
{
	u32 size = yonder_rec_size(rec->suffix_len, rec->value_len);

	if (size > job->room - job->len)
		return false;
	yonder_bucket_add(bucket, rec);
	job->len += size;
	return true;
}

static bool write_allowed(const struct job *job, const struct yonder_rec *old)
{
	u32 flags = job->ask->flags;

	if (!old)
		return job->ask->kind == YONDER_ASK_SET &&
		       !(flags & (YONDER_ASK_IF_PRESENT | YONDER_ASK_IF_EQUAL));
	if (flags & YONDER_ASK_IF_EQUAL)
		return !old->far && old->value_len == job->aux.len &&
		       !memcmp(old->value, job->aux.data, job->aux.len);
	return !(flags & YONDER_ASK_IF_ABSENT);
}

static u8 serve_write(struct yonder_servant *servant, struct job *job, struct yonder_bucket *bucket,
		      const struct yonder_rec *old)
{
	const struct yonder_layout *layout = &job->layout;
	struct yonder_rec rec = {
		.suffix = job->key.data,
		.suffix_len = job->key.len,
		.value = job->value,
		.value_len = job->ask->value_len,
		.far = job->ask->flags & YONDER_ASK_FAR,
	};
	struct yonder_spot spot;

	if (job->ask->kind == YONDER_ASK_DELETE) {
		yonder_bucket_remove(bucket, old);
		job->count = min(yonder_leaf_used(layout, servant->leaf), servant->fmt.node_size);
	} else if (!yonder_bucket_set(layout, bucket, old, &rec) ||
		   !yonder_bucket_sound(&servant->fmt, layout, bucket)) {
		return YONDER_ANSWER_DECLINED;
	}

	yonder_bucket_seal(layout, job->ask->bucket, bucket);
	spot = job_spot(servant, job, yonder_layout_offset(layout, job->ask->bucket),
			yonder_bucket_len(bucket));
	return servant->ops->write(servant->arg, &spot, bucket) ? YONDER_ANSWER_WRITTEN :
								  YONDER_ANSWER_DECLINED;
}

static u8 serve_key(struct yonder_servant *servant, struct job *job)
{
	struct yonder_bucket *bucket = job_bucket(servant, job), *answer;
	const struct yonder_rec *old;
	struct yonder_rec rec;

	if (!bucket)
		return YONDER_ANSWER_DECLINED;
	if (job->ask->kind == YONDER_ASK_BUCKET)
		return answer_bytes(job, bucket, yonder_bucket_len(bucket)) ?
		       YONDER_ANSWER_READ : YONDER_ANSWER_DECLINED;

	old = yonder_bucket_find(bucket, job->key, &rec) ? &rec : NULL;
	answer = answer_bucket(job);
	if (!answer || (old && !answer_rec(job, answer, old)))
		return YONDER_ANSWER_DECLINED;
	if (job->ask->kind == YONDER_ASK_GET || !write_allowed(job, old))
		return YONDER_ANSWER_READ;
	return serve_write(servant, job, bucket, old);
}

static u8 serve_range(struct yonder_servant *servant, struct job *job)
{
	const struct yonder_node *leaf = (const struct yonder_node *)servant->leaf;
	struct yonder_items *items = &servant->items;
	u32 flags = job->ask->flags, i;
	struct yonder_bounds bounds = {
		.from = job->key,
		.to = job->aux,
		.has_from = flags & YONDER_ASK_FROM,
		.has_to = flags & YONDER_ASK_TO,
		.after = flags & YONDER_ASK_AFTER,
	};
	struct yonder_bucket *answer;
	struct yonder_layout layout;

	if (!job_read(servant, job, 0, servant->fmt.node_size) ||
	    !yonder_leaf_is(&servant->fmt, leaf, job->layout.seed, &layout) ||
	    !yonder_leaf_valid(&servant->fmt, &layout, leaf) ||
	    !answer_bytes(job, leaf, le16_to_cpu(leaf->len)))
		return YONDER_ANSWER_DECLINED;

	items->nr = 0;
	yonder_items_gather(items, &layout, leaf);
	yonder_items_filter(items, &bounds);
	job->count = items->nr;
	if (job->ask->kind == YONDER_ASK_COUNT)
		return YONDER_ANSWER_READ;

	yonder_items_sort(items);
	answer = answer_bucket(job);
	for (i = 0; answer && i < min_t(u32, items->nr, le16_to_cpu(job->ask->limit)); i++) {
		u32 at = flags & YONDER_ASK_REVERSE ? items->nr - 1 - i : i;

		if (!answer_rec(job, answer, &yonder_items_at(items, at)->rec))
			answer = NULL;
	}
	return answer ? YONDER_ANSWER_READ : YONDER_ANSWER_DECLINED;
}

/* Returns the end of the ask at @pos, or NULL if it is malformed. */
static const u8 *job_parse(const struct yonder_format *fmt, const u8 *pos, const u8 *end,
			   struct job *job)
{
	const struct yonder_ask *ask = (const struct yonder_ask *)pos;
	u32 size;

	if (end - pos < (long)sizeof(*ask))
		return NULL;

	*job = (struct job){ .ask = ask };
	job->key = (struct yonder_key){ pos + sizeof(*ask), le16_to_cpu(ask->key_len) };
	job->aux.len = le16_to_cpu(ask->aux_len);
	size = le16_to_cpu(ask->bucket_size);
	if (end - job->key.data < (long)job->key.len + job->aux.len + ask->value_len ||
	    job->key.len > yonder_key_max(fmt) || ask->value_len == YONDER_VALUE_FAR ||
	    size < sizeof(struct yonder_bucket) || size * ask->nr_buckets > fmt->node_size ||
	    ask->bucket >= ask->nr_buckets || !ask->kind || ask->kind > YONDER_ASK_DELETE ||
	    (ask->flags & YONDER_ASK_FAR && ask->value_len != sizeof(struct yonder_far_value)))
		return NULL;

	job->aux.data = job->key.data + job->key.len;
	job->value = job->aux.data + job->aux.len;
	job->layout = (struct yonder_layout){
		.ptr = le64_to_cpu(ask->ptr),
		.seed = le64_to_cpu(ask->seed),
		.prefix_len = le16_to_cpu(ask->prefix_len),
		.nr_buckets = ask->nr_buckets,
		.bucket_size = size,
		.start = fmt->node_size - size * ask->nr_buckets,
	};
	return job->value + ask->value_len;
}

u32 yonder_serve(struct yonder_servant *servant, const void *call, u32 len, void *reply, u32 room)
{
	const struct yonder_call_header *header = call;
	const u8 *pos = (const u8 *)call + sizeof(*header), *end = (const u8 *)call + len;
	u32 left, used = 0;

	if (len < sizeof(*header) || header->format != YONDER_INDEX_FORMAT ||
	    !yonder_format_init(&servant->fmt, header->node_shift, le64_to_cpu(header->seed)))
		return 0;
	servant->object = le64_to_cpu(header->object);
	room = min_t(u32, room, le16_to_cpu(header->room));
	left = le16_to_cpu(header->count);
	if (left * sizeof(struct yonder_answer) > room)
		return 0;

	for (; left; left--) {
		struct yonder_answer *answer = (struct yonder_answer *)((u8 *)reply + used);
		struct job job;

		*answer = (struct yonder_answer){};
		used += sizeof(*answer);
		pos = pos ? job_parse(&servant->fmt, pos, end, &job) : NULL;
		if (!pos)
			continue;

		job.out = (u8 *)reply + used;
		job.room = room - used - (left - 1) * sizeof(*answer);
		if (job.ask->kind == YONDER_ASK_SCAN || job.ask->kind == YONDER_ASK_COUNT)
			answer->result = serve_range(servant, &job);
		else
			answer->result = serve_key(servant, &job);
		if (answer->result != YONDER_ANSWER_DECLINED) {
			answer->len = cpu_to_le16(job.len);
			answer->count = cpu_to_le16(job.count);
			used += job.len;
		}
	}
	return used;
}
