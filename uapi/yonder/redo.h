/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * Redo records make a WRITE of several packets all or nothing.
 *
 * Each data queue pair has one slot on its server: a header, and an image at
 * YONDER_REDO_IMAGE. A client posts, back to back on that queue pair: the
 * header, the image, the image again at its target, and zeros over @sum. When
 * the server fences the connection it copies each image whose @sum matches to
 * its target, and only then frees the connection's locks.
 */
#ifndef _UAPI_YONDER_REDO_H
#define _UAPI_YONDER_REDO_H

#include <linux/types.h>

/* The smallest path MTU allowed: a WRITE up to this size lands whole or not at all. */
#define YONDER_PACKET_MIN	1024

#define YONDER_REDO_IMAGE	64
#define YONDER_REDO_MAX		4096
#define YONDER_REDO_SLOT	(YONDER_REDO_IMAGE + YONDER_REDO_MAX)

/*
 * @sum is xxh64(image, len, xxh64(the rest of this header, 0)) | 1, or zero
 * once the record is retired.
 */
struct yonder_redo {
	__le64	sum;
	__le64	object;
	__le32	segment;
	__le32	offset;
	__le32	len;
	__le32	generation;	/* the segment's, or zero: once replaced, it voids the record */
};

/* Lock words come in aligned groups. Each holds zero or a connection's id. */
#define YONDER_LOCK_GROUP_WORDS	8

#endif /* _UAPI_YONDER_REDO_H */
