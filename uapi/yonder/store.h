/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * How a server lays out its store: a super block, the pool's member list, a zone of
 * blocks that describe things, and a zone of segments. Clients reach only segments
 * and redo slots.
 *
 * What describes things is made of records. A record starts with @sum: xxh64 of
 * the rest of it, seeded with the server's id plus the record's offset in the
 * store. It changes only through the journal, so it is whole wherever the server
 * is killed.
 *
 * Free pages of the block zone are zeros, so the blocks can be found by walking
 * it, and everything else from the blocks.
 *
 * Format 1 has no member list, and is otherwise the same.
 */
#ifndef _UAPI_YONDER_STORE_H
#define _UAPI_YONDER_STORE_H

#include <linux/types.h>
#include <yonder/log.h>
#include <yonder/wire/object.h>
#include <yonder/wire/segment.h>

#define YONDER_STORE_MAGIC	0x54535245444e4f59ULL	/* "YONDERST" */
#define YONDER_STORE_UNFINISHED	0xff005245444e4f59ULL	/* while it is being laid out */
#define YONDER_STORE_VERSION	2
#define YONDER_STORE_PAGE	4096
#define YONDER_STORE_RECORD_MAX	1024

#define YONDER_STORE_RUNNING	(1U << 0)	/* no clean stop since it was last served */

/* The record in the super block. */
struct yonder_store_state {
	__le64	sum;
	__le64	size;			/* how much of the data zone may be lent */
	__le64	configured;		/* --size, at the last start */
	__le64	reach;			/* no segment has ever ended above this */
	__le64	last_connection;
	__le64	boot;			/* a hash of the host's boot id */
	__le32	flags;
	__le32	blocks;			/* how many there are */
	__le32	top;			/* pages; the zone is unused from here on */
	__le32	loose;			/* pages of a block that is coming or going, */
	__le32	loose_pages;		/* which are free whatever they hold */
	__le32	members;		/* the page that has the member list, or zero */
	char	host[YONDER_WIRE_HOST_SIZE];
};

/* Unless @offset is zero, the record there is to become @image. */
struct yonder_store_journal {
	__le64	offset;
	__le64	len;
	__u8	image[YONDER_STORE_RECORD_MAX];
};

/*
 * @sum is xxh64, seeded with zero, of the fields from @version to @data_size,
 * with @version taken as 1. So a single write moves a store to a later format, and
 * the other fields never change. Every format keeps @magic and @version where they are.
 */
struct yonder_store_super {
	__le64	magic;
	__le64	sum;
	__le32	version;
	__le32	reserved;
	__le64	server;			/* the id belongs to the memory, not the process */
	__le64	blocks_offset;
	__le64	blocks_size;
	__le64	data_offset;
	__le64	data_size;
	struct yonder_store_state state;
	struct yonder_store_journal journal;
};

/* The super block's page is followed by the slots for the member list. */
#define YONDER_STORE_MEMBERS_SLOTS	2
#define YONDER_STORE_HEAD		((1 + YONDER_STORE_MEMBERS_SLOTS) * YONDER_STORE_PAGE)

/* A record that is written only while the state does not name it, and so needs no journal. */
struct yonder_store_members {
	__le64	sum;
	__le32	len;
	__le32	reserved;
	__u8	list[YONDER_STORE_PAGE - 16];
};

enum yonder_store_type {
	YONDER_STORE_SEGMENT = 1,
	YONDER_STORE_OBJECT,
	YONDER_STORE_REDO,
	YONDER_STORE_HOLDER,
	YONDER_STORE_MIGRATION,
	YONDER_STORE_DAX_CLIENT,
};

/* A block starts with a record of @len bytes, and that with this. */
struct yonder_store_block {
	__le64	sum;
	__le16	type;
	__le16	len;
	__le32	pages;
};

enum yonder_store_segment_state {
	YONDER_SEGMENT_FILLING,		/* or being wiped: it holds nothing */
	YONDER_SEGMENT_NEW,		/* the home may not have it */
	YONDER_SEGMENT_KEPT,
	YONDER_SEGMENT_SEALED,		/* empty, and on its way back */
};

/*
 * @bitmap_sum is the sum, over the words of @bitmap that are not zero, of xxh64
 * of the word seeded with its index. It holds unless @changing is set.
 *
 * @readers and @writers have a bit for the slot of each dax client that may reach it.
 * While any is set, its memory is neither wiped nor reused. Of two segments with
 * one label, that of the later @owner_epoch counts.
 */
struct yonder_store_segment {
	struct yonder_store_block block;
	struct yonder_wire_label label;
	__le64	offset;			/* in the data zone */
	__le64	epoch;			/* the highest that this server has seen */
	__le64	bitmap_sum;
	__le64	readers;
	__le64	writers;
	__le64	owner_epoch;		/* region: the latest that this server has seen */
	__le32	changing;
	__le32	state;
	__le32	frozen;			/* it is being moved, or has been: ask the home */
	__le32	generation;		/* its latest, which a redo record must name */
	__le64	bitmap[];		/* as YONDER_REQ_BITMAP serves it */
};

enum yonder_store_entry_state {
	YONDER_ENTRY_FREE,
	YONDER_ENTRY_BEGUN,
	YONDER_ENTRY_COMMITTED,
	YONDER_ENTRY_RETIRING,		/* until every opener has forgotten it */
};

/* An entry of a home's table of segments. It is a record, even while it is free. */
struct yonder_store_entry {
	__le64	sum;
	struct yonder_wire_segment segment;
	__le64	connection;		/* that began it */
	__le32	state;
	__le32	reserved;
};

/* A host, by xxh64 of its name and of its address without the port. */
struct yonder_store_user {
	__le64	host;
	__le64	addr;
};

/*
 * The descriptor, at an object's home. The table fills the rest of the block. Of
 * two blocks for one object, the larger counts. The descriptor's totals are not
 * kept here.
 */
struct yonder_store_object {
	struct yonder_store_block block;
	struct yonder_wire_object object;
	__le64	last_serial;
	__le64	table_version;
	union {
		struct yonder_ring ring;	/* index: its write log */
		struct {			/* region */
			__le64	stripe_sets_below;	/* any from here up are no part of it */
			struct yonder_store_user creator;	/* of one for swap */
			struct yonder_store_user writer;	/* the last, of one for swap */
			__le64	last_writer;	/* a client, or zero for hosts that share it */
		};
	};
	__le32	owner_mode;		/* of the region's last open */
	__le32	committed;		/* zero again once it is being destroyed */
	struct yonder_store_entry table[];
};

/* Its leases are from an earlier home, so no connection to this server has a bearing on them. */
#define YONDER_HOLDER_INHERITED	(1U << 0)

/* A host that has opened an object at this home, and may still be using it. */
struct yonder_store_holder {
	struct yonder_store_block block;
	__le64	object;
	__le64	client;
	__le32	term_ms;		/* of its leases */
	__le32	flags;
	char	host[YONDER_WIRE_HOST_SIZE];
};

/* It has let go of the object and flushed. Its place is kept, and it needs no fence. */
#define YONDER_LOST_HOLDER_FLUSHED	(1U << 0)

/* A host that may be using a moved object in @mode, for @left_ms more. */
struct yonder_store_lost_holder {
	__le64	client;
	__le16	mode;
	__le16	flags;
	__le32	left_ms;
	char	host[YONDER_WIRE_HOST_SIZE];
};

#define YONDER_STORE_IMAGE_VERSION	1

/* A migrating home: this, its struct yonder_store_object with the table, and its lost holders. */
struct yonder_store_image {
	__le32	version;		/* YONDER_STORE_IMAGE_VERSION */
	__le32	entries;
	__le32	lost_holders;
	__le32	reserved;
	struct yonder_wire_server from;
};

enum yonder_store_migration_state {
	YONDER_MIGRATION_ARRIVING,	/* from @peer, which may yet keep it */
	YONDER_MIGRATION_LEFT,		/* for @peer, and not all its servers know */
	YONDER_MIGRATION_PAST,
};

/*
 * A home that is on its way here, or is here no more. The image of one that is
 * arriving follows, and @image_sum is xxh64 of that. Of two blocks for one object,
 * the higher @serial counts.
 */
struct yonder_store_migration {
	struct yonder_store_block block;
	__le64	object;
	__le64	serial;
	__le64	image_sum;
	__le32	len;
	__le32	state;
	struct yonder_wire_server peer;
	char	name[YONDER_WIRE_NAME_SIZE];
};

#define YONDER_STORE_DAX_CLIENTS	64
/* Where each slot has YONDER_WIRE_PROBE_SIZE bytes for its proofs, which no sum covers. */
#define YONDER_STORE_PROBES	3072

/* A connection, perhaps long ended, of a host that reaches the store by load and store. */
struct yonder_store_dax_client {
	struct yonder_store_block block;
	__le64	client;
	__le64	connection;
	__le32	slot;
	__le32	reserved;
	char	addr[YONDER_ADDR_SIZE];	/* with no port */
	char	host[YONDER_WIRE_HOST_SIZE];
};

/*
 * One connection's slots, as <yonder/redo.h> has them; or with no connection, the threads', in
 * which any sum but zero marks a whole record.
 */
struct yonder_store_redo {
	struct yonder_store_block block;
	__le64	connection;
	__le32	lanes;
	__le32	reserved[9];
	__u8	slots[];
};

/*
 * An image file holds the super block's page, both slots if there is a member list,
 * the block zone up to @top, the data of each segment in the order of their blocks,
 * and then a __le64: xxh64, seeded with the server's id, of the blocks and the data.
 */

#endif /* _UAPI_YONDER_STORE_H */
