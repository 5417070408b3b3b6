/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * An index's write log, whose ring the home records. These requests need the index open.
 *
 * A client that has all keys exclusively may LOG_OPEN, which makes it the logger. It loses that
 * part when it acks a lower lease, or when its open ends. If it has not sent LOG_CLOSE by then,
 * the log is an orphan. The home then grants no lease, and answers WANT, LEASE and LOCK_EXCLUSIVE
 * with EOWNERDEAD. Any client may LOG_CLAIM an orphan. That succeeds once it is the logger and has
 * all keys exclusively, or at once, with an incarnation of zero, if there is nothing to replay.
 * It replays the ring and sends LOG_CLOSE, or gives up with LOG_UNCLAIM, also after an EAGAIN.
 *
 * LOG_TRIM moves the tail. After LOG_SPEND or LOG_CLAIM, the index's new segments of nodes may
 * use the reserve. LOG_TRIM, LOG_SPEND and LOG_CLOSE give ESTALE to all but the logger.
 */
#ifndef _UAPI_YONDER_WIRE_LOG_H
#define _UAPI_YONDER_WIRE_LOG_H

#include <yonder/log.h>
#include <yonder/wire/message.h>

/*
 * The ring was allocated under repair epoch @epoch, and ESTALE says that it has been taken back.
 * EBUSY if the leases are changing or something is being moved; ENOSPC without the reserve.
 */
struct yonder_wire_log_open {
	__le64	object;
	__le64	epoch;
	struct yonder_ring ring;
};

struct yonder_wire_log_trim {
	__le64	object;
	__le64	tail;
};

#endif /* _UAPI_YONDER_WIRE_LOG_H */
