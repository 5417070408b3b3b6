/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * Load/store access to a server's store.
 *
 * On each connection, a client proves that some memory of its own is the store.
 * For a PROBE, the server puts a fresh @nonce at @offset. A client that finds it
 * there replaces it with one of its own, and sends that in an ATTACH: EXDEV unless
 * the server sees it. EOPNOTSUPP if the store is of a kind that nobody can share.
 */
#ifndef _UAPI_YONDER_WIRE_DAX_H
#define _UAPI_YONDER_WIRE_DAX_H

#include <yonder/wire/message.h>

#define YONDER_WIRE_PROBE_SIZE	16

struct yonder_wire_probe {
	__le64	offset;
	__u8	nonce[YONDER_WIRE_PROBE_SIZE];
};

/*
 * MAP a region's segment before touching it, and UNMAP it once nothing leads to it.
 * Until then its memory is held back from reuse, even if the segment is destroyed
 * (UNMAP then gives ENOENT) or the connection ends. UNMAP_OLD undoes the MAPs of
 * the client's earlier connections. So does WRITE_OFF, for a host that is not
 * connected, and so does a new client with the name and address of that host.
 *
 * Writers UNMAP before they become readers. ESTALE if the
 * server has seen a later @owner_epoch.
 */
struct yonder_wire_map {
	__le64	object;
	__le64	serial;
	__le64	owner_epoch;
	__le32	nr;
	__le32	flags;			/* YONDER_WIRE_WRITING */
};

struct yonder_wire_host {
	char	host[YONDER_WIRE_HOST_SIZE];
};

/*
 * How a host that has a region open asks for KEYS. The server first copies any
 * segment that is still mapped for writing, from an earlier @owner_epoch, to memory that
 * is not. ENOSPC if it has no room for that.
 */
struct yonder_wire_keys {
	struct yonder_wire_page page;
	__le64	owner_epoch;
};

#endif /* _UAPI_YONDER_WIRE_DAX_H */
