/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * How a server lays out its store: a super block, a zone of blocks that describe
 * things, and a zone of segments. Clients reach only segments and redo slots.
 *
 * Free pages of both zones are zeros. So the blocks can be found by walking
 * their zone, and everything else from the blocks.
 */
#ifndef _UAPI_YONDER_STORE_H
#define _UAPI_YONDER_STORE_H

#include <linux/types.h>
#include <yonder/wire.h>

#define YONDER_STORE_MAGIC	0x54535245444e4f59ULL	/* "YONDERST" */
#define YONDER_STORE_VERSION	1
#define YONDER_STORE_PAGE	4096

/* @sum is xxh64, seeded with zero, of the fields from @version to @data_size. */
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
	__le64	size;			/* how much of the data zone may be lent */
	__le64	last_connection;
};

enum yonder_store_type {
	YONDER_STORE_SEGMENT = 1,
	YONDER_STORE_OBJECT,
	YONDER_STORE_REDO,
};

/* @sum is xxh64 of the other two fields, seeded with the server's id plus the block's offset. */
struct yonder_store_block {
	__le64	sum;
	__le32	type;
	__le32	pages;
};

enum yonder_store_segment_state {
	YONDER_SEGMENT_FILLING,		/* its pages are being faulted in */
	YONDER_SEGMENT_NEW,		/* the home may not have it */
	YONDER_SEGMENT_KEPT,
	YONDER_SEGMENT_SEALED,		/* empty, and on its way back */
};

struct yonder_store_segment {
	struct yonder_store_block block;
	struct yonder_wire_label label;
	__le64	offset;			/* in the data zone */
	__le64	epoch;			/* the highest seen when it was last used */
	__le32	state;
	__le32	reserved;
	__le64	bitmap[];		/* as YONDER_REQ_BITMAP serves it */
};

enum yonder_store_entry_state {
	YONDER_ENTRY_FREE,
	YONDER_ENTRY_BEGUN,
	YONDER_ENTRY_COMMITTED,
	YONDER_ENTRY_RETIRING,		/* until every opener has forgotten it */
};

struct yonder_store_entry {
	struct yonder_wire_segment segment;
	__le64	connection;		/* that began it */
	__le32	state;
	__le32	reserved;
};

/* The descriptor, at an object's home. The table fills the rest of the block. */
struct yonder_store_object {
	struct yonder_store_block block;
	struct yonder_wire_object object;
	__le64	last_serial;
	__le64	table_version;
	__le64	turn_client;		/* the region's last opener, and its mode */
	__le32	turn_mode;
	__le32	committed;
	struct yonder_store_entry table[];
};

/* One connection's slots, as <yonder/redo.h> has them; or with no connection, the threads'. */
struct yonder_store_redo {
	struct yonder_store_block block;
	__le64	connection;
	__le32	lanes;
	__le32	reserved[9];
	__u8	slots[];
};

#endif /* _UAPI_YONDER_STORE_H */
