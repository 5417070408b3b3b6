// SPDX-License-Identifier: GPL-2.0-only
/*
 * A scan's output.
 *
 * Far values are read, or taken from the cache, once their records are in the output. If one
 * has been freed by then, the scan goes back to the last record that is final.
 */
#include "index/ops/scan.h"
#include "index/tree/space.h"

/* In a record's key_len: its value is still a struct yonder_far_value. */
#define PENDING		BIT(31)

/* The time-out is for standing still, and a scan that walks more often may outlast it. */
#define SHORT_SCAN_WALKS	16

/* What the keys of a leaf begin with. */
struct prefix {
	const u8 *data;
	size_t len;
	u64 word;	/* its first bytes, and zeros after them */
};

static u32 record_key_len(const struct yonder_record *record)
{
	return record->key_len & ~PENDING;
}

static u8 *record_value(struct yonder_record *record)
{
	return (u8 *)(record + 1) + record_key_len(record);
}

static u32 record_size(const struct yonder_record *record)
{
	return YONDER_RECORD_SIZE(record_key_len(record), record->value_len);
}

void yonder_scan_rewind(struct yonder_index_op *op)
{
	struct yonder_scan *scan = op->work;
	struct yonder_req *req = &op->req;
	struct yonder_key cursor = yonder_req_key(req);

	if (yonder_scan_reverse(op))
		cursor = (struct yonder_key){ req->aux, req->aux_len };
	scan->after = req->flags & YONDER_OP_AFTER;
	if (scan->nr_checked) {
		const struct yonder_record *last = yonder_record_at(op, scan->last);

		cursor = (struct yonder_key){ (const u8 *)(last + 1), last->key_len };
		scan->after |= !yonder_scan_reverse(op);
	}
	yonder_keybuf_set(&scan->cursor, cursor);
	scan->stopped = false;
	scan->full = false;
	scan->pending = 0;
	req->result_len = scan->checked;
	req->count = scan->nr_checked;
	req->more = false;
}

static struct prefix prefix_of(const u8 *data, u32 len)
{
	u64 word = 0;

	for (u32 i = min_t(u32, len, sizeof(word)); i--;)
		word = word << 8 | data[i];
	return (struct prefix){ data, len, word };
}

/* Write @rec, whose value follows its suffix. Returns its end, or NULL if that is past @end. */
static __always_inline u8 *record_write(struct yonder_scan *scan, u8 *pos, const u8 *end,
					const struct prefix *prefix, const struct yonder_rec *rec,
					bool keys_only)
{
	struct yonder_record *record = (struct yonder_record *)pos;
	size_t key_len = prefix->len + rec->suffix_len, body = rec->suffix_len;
	size_t value_len = keys_only ? 0 : yonder_rec_value_len(rec);
	size_t size = YONDER_RECORD_SIZE(key_len, value_len);
	u8 *key = (u8 *)(record + 1);

	if (unlikely(size > (size_t)(end - pos))) {
		scan->full = true;
		scan->need = size;
		return NULL;
	}

	*(u64 *)(pos + size - sizeof(u64)) = 0;
	record->key_len = key_len;
	record->value_len = value_len;
	put_unaligned_le64(prefix->word, key);
	if (unlikely(prefix->len > sizeof(u64)))
		yonder_copy_short(key, prefix->data, prefix->len);
	if (!keys_only)
		body += rec->value_len;
	yonder_copy_short(key + prefix->len, rec->suffix, body);

	if (unlikely(rec->far) && !keys_only) {
		record->key_len |= PENDING;
		scan->pending++;
	}
	return pos + size;
}

/* @nr more records are in the output, which now ends at @end. The last starts at @last. */
static void output_extend(struct yonder_index_op *op, u32 nr, const u8 *last, const u8 *end)
{
	struct yonder_scan *scan = op->work;
	struct yonder_req *req = &op->req;

	req->result_len = end - req->value;
	req->count += nr;
	if (nr && !scan->pending) {
		scan->last = last - req->value;
		scan->checked = req->result_len;
		scan->nr_checked = req->count;
	}
}

/* The records of a leaf that are left to write, and where they go. */
struct stream {
	const u8 *base;
	const u16 *at;
	long step;
	u8 *pos;
};

/*
 * Most records have the lengths of the one before, which takes the @size bytes up to
 * stream->pos. They differ from it only in @body bytes, and need no decoding.
 */
static noinline void records_repeat(struct stream *stream, const u16 *end, size_t size,
				    size_t prefix_len, size_t body)
{
	const u16 *at = stream->at;
	const u8 *base = stream->base;
	long step = stream->step;
	u8 *pos = stream->pos;
	u64 header = *(u64 *)(pos - size), prefix = *(u64 *)(pos - size + sizeof(header));
	u16 lengths = get_unaligned_le16(base + at[-step]);

	for (; at != end && get_unaligned_le16(base + *at) == lengths; at += step, pos += size) {
		*(u64 *)(pos + size - sizeof(u64)) = 0;
		*(u64 *)pos = header;
		*(u64 *)(pos + sizeof(header)) = prefix;
		yonder_copy_short(pos + sizeof(header) + prefix_len, base + *at + sizeof(lengths),
				  body);
	}
	stream->at = at;
	stream->pos = pos;
}

/* Write the first @nr of @records, in the scan's direction. Returns how many fitted. */
static u32 output_records(struct yonder_index_op *op, const struct yonder_sorted *records, u32 nr)
{
	struct prefix prefix = prefix_of(records->fences.low.data, records->prefix_len);
	bool keys_only = op->req.flags & YONDER_OP_KEYS_ONLY;
	const u8 *end = op->req.value + op->req.value_len;
	long step = yonder_scan_reverse(op) ? -1 : 1;
	const u16 *first = records->at + (step < 0 ? records->nr - 1 : 0);
	const u16 *stop = first + step * nr;
	struct stream stream = { records->base, first, step, op->req.value + op->req.result_len };
	size_t size = 0;

	while (stream.at != stop) {
		const u8 *stored = stream.base + *stream.at;
		struct yonder_rec rec;
		size_t left;
		u8 *next;

		yonder_rec_decode(stored, &rec);
		next = record_write(op->work, stream.pos, end, &prefix, &rec, keys_only);
		if (!next)
			break;
		size = next - stream.pos;
		stream.pos = next;
		stream.at += step;

		if (stream.at == stop || prefix.len > sizeof(u64) || rec.suffix != stored + 2 ||
		    (rec.far && !keys_only) ||
		    get_unaligned_le16(stream.base + *stream.at) != get_unaligned_le16(stored))
			continue;
		left = min_t(size_t, (stop - stream.at) * step, (end - next) / size);
		records_repeat(&stream, stream.at + step * (long)left, size, prefix.len,
			       rec.suffix_len + (keys_only ? 0 : rec.value_len));
	}
	nr = (stream.at - first) * step;
	output_extend(op, nr, stream.pos - size, stream.pos);
	return nr;
}

bool yonder_scan_output(struct yonder_index_op *op, const struct yonder_sorted *records)
{
	u32 nr = min_t(u64, records->nr, yonder_scan_left(op));

	if (!nr || op->req.opcode == YONDER_OP_COUNT)
		op->req.count += nr;
	else
		nr = output_records(op, records, nr);
	return nr == records->nr;
}

static void record_settle(struct yonder_scan *scan, struct yonder_record *record)
{
	record->key_len &= ~PENDING;
	scan->pending--;
}

/* False if the value has been freed, and the scan has gone back. */
static bool value_take(struct yonder_index_op *op, const struct yonder_value_read *value,
		       struct yonder_record *record)
{
	u8 *output = record_value(record);

	if (value->place != output)
		memcpy(output, value->place, record->value_len);
	if (!yonder_value_check(op, &value->far, output))
		return false;
	yonder_value_cache_offer(op, &value->far, output);
	record_settle(op->work, record);
	return true;
}

static void values_arrived(struct yonder_index_op *op)
{
	struct yonder_scan *scan = op->work;
	u32 i = 0;

	while (scan->checked < op->req.result_len) {
		struct yonder_record *record = yonder_record_at(op, scan->checked);

		if (record->key_len & PENDING) {
			if (i == scan->nr)
				break;
			if (!value_take(op, &scan->values[i++], record))
				return;
		}
		scan->last = scan->checked;
		scan->checked += record_size(record);
		scan->nr_checked++;
	}
	yonder_scan_complete(op);
}

static int value_read(struct yonder_index_op *op, struct yonder_value_span *span,
		      struct yonder_value_read *value, u8 *output)
{
	int err;

	value->place = yonder_span_join(op, span, &value->far);
	if (value->place) {
		container_of(span->io, struct yonder_value_read, io)->place = span->buffer;
		return 0;
	}
	value->place = output;
	err = yonder_value_read(op, &value->io, &value->far, output);
	if (!err)
		yonder_span_begin(span, &value->io, &value->far);
	return err;
}

static void values_read(struct yonder_index_op *op)
{
	struct yonder_scan *scan = op->work;
	struct yonder_value_span span = {
		.buffer = scan->leaves,
		.room = yonder_scan_buffer_size(yonder_fmt(op), &op->req),
	};
	struct yonder_record *record;
	int err = 0;

	scan->nr = 0;
	for (u32 offset = scan->checked;
	     offset < op->req.result_len && scan->nr < YONDER_SCAN_VALUES_MAX;
	     offset += record_size(record)) {
		struct yonder_value_read *value = &scan->values[scan->nr];

		record = yonder_record_at(op, offset);
		if (!(record->key_len & PENDING))
			continue;
		memcpy(&value->far, record_value(record), sizeof(value->far));
		if (yonder_value_cache_read(op, &value->far, record_value(record))) {
			record_settle(scan, record);
			continue;
		}
		err = value_read(op, &span, value, record_value(record));
		if (err)
			break;
		scan->nr++;
	}

	if (scan->nr || !err)
		yonder_await(op, values_arrived);
	else
		yonder_value_missed(op, &scan->values[0].far, err);
}

void yonder_scan_complete(struct yonder_index_op *op)
{
	struct yonder_scan *scan = op->work;

	if (scan->pending) {
		values_read(op);
	} else if (scan->full && !op->req.count) {
		op->req.result_len = scan->need;
		yonder_op_finish(op, -ERANGE);
	} else if (scan->stopped) {
		yonder_op_finish(op, 0);
	} else {
		if (scan->walks > SHORT_SCAN_WALKS)
			op->batch->deadline = yonder_io_deadline();
		yonder_op_continue(op);
	}
}
