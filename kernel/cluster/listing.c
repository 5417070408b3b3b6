// SPDX-License-Identifier: GPL-2.0-only

#include <linux/slab.h>

#include "base/deadline.h"
#include "cluster/listing.h"
#include "format/reply.h"

/* One server's part of a listing. */
struct page_reader {
	struct yonder_rpc rpc;
	struct yonder_wire_page request;	/* or one that is shorter */
	char cause[YONDER_WHY_SIZE];
	u8 page[YONDER_WIRE_BODY_MAX] __aligned(8);
};

/* Ask each server that is up, and not in the set @done, for its next page. */
static void fetch_pages(struct page_reader *readers, unsigned int nr, u64 done, u64 deadline)
{
	struct yonder_rpc *first = NULL;

	while (nr--) {
		struct page_reader *reader = &readers[nr];

		if (done & BIT_ULL(nr) || !reader->rpc.conn)
			continue;
		reader->cause[0] = '\0';
		reader->rpc.reply_len = sizeof(reader->page);
		reader->rpc.deadline = deadline ?: yonder_io_deadline();
		reader->rpc.next = first;
		first = &reader->rpc;
	}
	yonder_request_all(first, NULL);
}

static int take_page(const struct yonder_listing *listing, const struct yonder_peer *peer,
		     struct page_reader *reader, char *why)
{
	int err = yonder_peer_explain(peer, reader->rpc.status, reader->cause, why);

	if (err)
		return err;
	return listing->take_page(peer, &reader->request, reader->page, reader->rpc.reply_len,
				  listing->arg);
}

int yonder_listing_read(const struct yonder_listing *listing, const struct yonder_peer *peers,
			unsigned int nr, char *why)
{
	struct page_reader *readers = kvmalloc_array(nr, sizeof(*readers), GFP_NOIO);
	u64 done = listing->skip;
	int ret, err = 0;
	unsigned int i;
	bool more;

	if (!readers)
		return -ENOMEM;
	for (i = 0; i < nr; i++) {
		memcpy(&readers[i].request, listing->rpc.request, listing->rpc.request_len);
		readers[i].rpc = listing->rpc;
		readers[i].rpc.conn = peers[i].conn;
		readers[i].rpc.request = &readers[i].request;
		readers[i].rpc.reply = readers[i].page;
		readers[i].rpc.why = readers[i].cause;
	}

	do {
		fetch_pages(readers, nr, done, listing->rpc.deadline);
		more = false;
		for (i = 0; i < nr; i++) {
			if (done & BIT_ULL(i))
				continue;
			ret = take_page(listing, &peers[i], &readers[i], why);
			if (ret > 0)
				more = true;
			else
				done |= BIT_ULL(i);
			if (ret < 0)
				err = ret;
			if (err == -EINTR || err == -ENOMEM)
				goto free_readers;
		}
	} while (more);
free_readers:
	kvfree(readers);
	return err;
}

struct object_visitor {
	int (*visit)(const struct yonder_peer *peer, const struct yonder_wire_object *object,
		     void *arg);
	void *arg;
};

static int take_objects(const struct yonder_peer *peer, void *request, const void *page, u32 len,
			void *arg)
{
	const struct yonder_wire_object *objects = page;
	const struct object_visitor *visitor = arg;
	int i, err, count = len / sizeof(*objects);
	struct yonder_wire_id *after = request;

	for (i = 0; i < count; i++) {
		if (le64_to_cpu(objects[i].id) <= le64_to_cpu(after->id))
			return -EUCLEAN;
		after->id = objects[i].id;
		err = visitor->visit(peer, &objects[i], visitor->arg);
		if (err)
			return err;
	}
	return count;
}

int yonder_list_objects(const struct yonder_peer *peers, unsigned int nr, u64 skip,
			int (*visit)(const struct yonder_peer *peer,
				     const struct yonder_wire_object *object, void *arg),
			void *arg, char *why)
{
	struct object_visitor visitor = { visit, arg };
	struct yonder_wire_id after = {};
	struct yonder_listing listing = {
		YONDER_RPC(YONDER_REQ_LIST, &after, 0), skip, take_objects, &visitor
	};

	return yonder_listing_read(&listing, peers, nr, why);
}

struct segment_visitor {
	int (*visit)(const struct yonder_wire_segment *segment, void *arg);
	void *arg;
};

static int take_segments(const struct yonder_peer *peer, void *request, const void *page, u32 len,
			 void *arg)
{
	const struct yonder_wire_table *table = page;
	const struct segment_visitor *visitor = arg;
	struct yonder_wire_page *next = request;
	int i, err, count = yonder_table_decode(table, len, le32_to_cpu(next->first));

	for (i = 0; i < count; i++) {
		next->first = cpu_to_le32(le32_to_cpu(table->segments[i].nr) + 1);
		err = visitor->visit(&table->segments[i], visitor->arg);
		if (err)
			return err;
	}
	return le32_to_cpu(next->first) < YONDER_WIRE_SEGMENTS_MAX ? count : 0;
}

int yonder_table_walk(const struct yonder_peer *home, u64 id, u64 deadline,
		      int (*visit)(const struct yonder_wire_segment *segment, void *arg),
		      void *arg, char *why)
{
	struct yonder_wire_page page = { .object = cpu_to_le64(id) };
	struct segment_visitor visitor = { visit, arg };
	struct yonder_listing listing = {
		YONDER_RPC(YONDER_REQ_TABLE, &page, deadline), 0, take_segments, &visitor
	};
	int err = yonder_listing_read(&listing, home, 1, why);

	/* The caller knows the object's name, and so has the better sentence. */
	if (err == -ENOENT && why)
		why[0] = '\0';
	return err == -ENOENT ? -EIDRM : err;
}
