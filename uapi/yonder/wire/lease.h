/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * Leases on the keys of an index, and its exclusive lock.
 *
 * The policy is the home's. A client's leases change only by notices, and all
 * end with its open. The requests below need the index open (EBADF), and succeed
 * once the client has acked the notices that they lead to.
 *
 * LOCK_EXCLUSIVE succeeds once every opener, the sender too, has acked a QUIESCE or
 * been fenced everywhere. No lease is granted until UNLOCK_EXCLUSIVE or the end of the
 * open. Unlock also on giving up after an EAGAIN. Before freeing what others leaked,
 * send REPAIR (ESTALE if the lock has been lost) and use its epoch.
 */
#ifndef _UAPI_YONDER_WIRE_LEASE_H
#define _UAPI_YONDER_WIRE_LEASE_H

#include <yonder/wire/object.h>

#define YONDER_WIRE_READING	(1U << 0)
#define YONDER_WIRE_WRITING	(1U << 1)
#define YONDER_WIRE_BEFORE	(1U << 2)

/*
 * Ask to read, or write, at @key; with YONDER_WIRE_BEFORE, just below it. An
 * empty key is the lowest or, with YONDER_WIRE_BEFORE, above the highest.
 */
struct yonder_wire_want {
	__le64	object;
	__le32	flags;
	__le32	key_len;
	__u8	key[];
};

/* Followed by the two keys. A bound of length zero is no bound. */
struct yonder_wire_range {
	__le16	from_len;
	__le16	to_len;
	__le32	mode;			/* enum yonder_lease_mode */
};

/*
 * Take a range until it is given up, with YONDER_LEASE_NONE, or until another
 * host needs it. EPERM if the index has its leases off.
 */
struct yonder_wire_lease {
	__le64	object;
	struct yonder_wire_range range;
};

#define YONDER_WIRE_GONE	(1U << 0)	/* the holder is lost, and not yet fenced */
#define YONDER_WIRE_STICKY	(1U << 1)	/* the lease was asked for by range */

/* An entry of LEASES. After its keys come zeros, up to a multiple of 8 bytes. */
struct yonder_wire_holding {
	__le64	client;
	__le32	reserved;
	__le32	flags;
	char	host[YONDER_WIRE_HOST_SIZE];
	struct yonder_wire_range range;
};

/*
 * About once in each heartbeat interval, a client lists the indexes that it has
 * used since the last time. Silence says that it has been idle.
 */
struct yonder_wire_activity {
	__le64	object;
	__le32	flags;			/* YONDER_WIRE_READING, YONDER_WIRE_WRITING */
	__le32	reserved;
};

#endif /* _UAPI_YONDER_WIRE_LEASE_H */
